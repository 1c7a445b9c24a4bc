//! Which connection `pg_connect()` returns, and which one is the default.

use super::stage::{Stage, builder, postgres};

/// Names the connection that is given, or else the default one.
const BACKEND: &str = "function backend(...$link) {
    return pg_fetch_result(@pg_query(...$link, ...['SELECT pg_backend_pid()']), 0, 0);
}";

#[test]
fn overlapping_requests_each_have_their_own_connection_and_default() {
    let postgres = postgres();
    let conninfo = postgres.conninfo();
    let boot = format!("{BACKEND} $conninfo = \"{conninfo}\"; $pg = pg_connect($conninfo);");
    let stage = Stage::new(builder(&boot).ini("pgsql.allow_persistent = 0"));
    let boots = stage.run("return backend($pg);");
    for connect in [
        "pg_connect($conninfo)",
        "pg_connect($conninfo, '0')",
        "pg_pconnect($conninfo)",
    ] {
        let code = format!(
            "$own = {connect}; pause();
            return backend() === backend($own) && {connect} === $own ? backend() : 'changed';"
        );
        let parked = [(); 2].map(|()| stage.paused(&code));
        assert_eq!(stage.run("return backend();"), boots, "{connect}");
        let [first, second] = parked.map(|actor| actor.resume());
        assert!(first != "changed" && second != "changed", "{connect}");
        assert!(
            first != second && first != boots && second != boots,
            "{connect}"
        );
        assert_eq!(stage.run("return backend();"), boots, "{connect}");
    }
    let forced = "return pg_connect($conninfo) === pg_connect($conninfo, PGSQL_CONNECT_FORCE_NEW);";
    assert_eq!(stage.run(forced), "false");
    assert!(stage.run("pg_connect([]);").starts_with("TypeError"));

    // Giving up the default leaves it to the others. Closing the connection does not.
    let parked = stage.paused("pause(); return backend();");
    stage.run("@pg_close();");
    assert_eq!(stage.run("return backend();"), boots);
    stage.run("pg_close($pg);");
    let none = "Error: No PostgreSQL connection opened yet";
    assert_eq!(parked.resume(), none);
    assert_eq!(stage.run("return backend();"), none);
}

#[test]
fn a_postgresql_connection_that_its_requests_have_dropped_is_closed() {
    let postgres = postgres();
    let boot = format!("$conninfo = \"{}\"; $kept = null;", postgres.conninfo());
    let stage = Stage::new(builder(&boot));
    let soil = "$own = pg_connect($conninfo); pg_query($own, 'SET application_name = secret');
                @pg_query($own, 'secret');";
    let look = "$own = pg_connect($conninfo);
                return pg_last_error($own) . pg_parameter_status($own, 'application_name');";
    stage.run(soil);
    assert_eq!(stage.run(look), "");
    stage.run(&format!(
        "{soil} $cycle = (object) [$own]; $cycle->self = $cycle;"
    ));
    assert_eq!(stage.run(look), "");

    let weak = "$GLOBALS['weak'] = WeakReference::create($own);";
    for rest in [
        "",
        "$cycle = (object) [$own]; $cycle->self = $cycle;",
        "$cycle = (object) [$own]; $cycle->self = $cycle; pg_connect(\"$conninfo \");",
        "$cycle = (object) [$own]; $cycle->self = $cycle; pg_pconnect($conninfo);",
    ] {
        stage.run(&format!("{soil} {weak} {rest}"));
        assert_eq!(stage.run("return $weak->get();"), "null", "{rest}");
    }

    // It stays for a request that is still in flight, and for the application.
    let select = "return pg_fetch_result(@pg_query('SELECT 1'), 0, 0);";
    let parked = stage.paused(&format!("pg_connect($conninfo); pause(); {select}"));
    stage.run(soil);
    assert_eq!(parked.resume(), "1");
    assert_eq!(stage.run(look), "");
    stage.run("$kept = pg_connect($conninfo);");
    assert_eq!(stage.run("return pg_ping($kept);"), "true");
}

#[test]
fn no_connection_of_a_request_becomes_the_default_of_the_next() {
    let postgres = postgres();
    let boot = format!(
        "{BACKEND} $conninfo = \"{}\"; pg_connect($conninfo); $kept = null;
        class Audit {{
            public $self;
            function __construct() {{ $this->self = $this; }}
            function __destruct() {{ pg_connect(\"$GLOBALS[conninfo] \"); }}
        }}",
        postgres.conninfo()
    );
    let stage = Stage::new(builder(&boot));
    let boots = stage.run("return backend();");
    let cycle = "$cycle = (object) [pg_connect($conninfo)]; $cycle->self = $cycle;";
    for code in [
        "$kept = pg_connect($conninfo);",
        "pg_pconnect($conninfo);",
        &format!("{cycle} $_SERVER['app'] = $cycle;"),
        "new Audit();",
        // This runs the destructor with the bootstrap's state.
        "gc_collect_cycles();",
    ] {
        stage.run(code);
        assert_eq!(stage.run("return backend();"), boots, "{code}");
    }
}

#[test]
fn a_notice_finds_the_newest_handle_of_a_persistent_connection_alive() {
    let postgres = postgres();
    let conninfo = postgres.conninfo();
    let boot = format!("$conninfo = \"{conninfo}\"; $pg = pg_pconnect($conninfo);");
    let stage = Stage::new(builder(&boot));
    let notice = "$filler = array_map(fn ($n) => str_repeat('x', 64 + $n % 32), range(1, 9000));
                  return (bool) pg_query($pg, 'DROP TABLE IF EXISTS missing');";
    for code in [
        "pg_pconnect($conninfo);",
        "pg_close(pg_pconnect($conninfo));",
    ] {
        stage.run(code);
        assert_eq!(stage.run(notice), "true", "{code}");
    }
}
