//! Persistent connections, which every request reaches through objects of its own.

use test_support::{Endpoint, Relay};

use super::stage::{
    Mysql, Stage, assert_refused, builder, postgres, postgres_boot, take_postgres_rows,
};

const OPEN: &str = "$open = fn ($options = [], $source = null) =>
    new PDO($source ?? $dsn, 'root', '', $options + [PDO::ATTR_PERSISTENT => true]);";
const ID: &str = "'SELECT connection_id()'";

#[test]
fn constructors_for_one_source_run_in_turn_and_share_a_connection() {
    let mysql = Mysql::start();
    let port = mysql.relay.addr().port();
    let alias = format!("pdo.dsn.main = \"mysql:host=127.0.0.1;port={port};dbname=test\"");
    let boot =
        mysql.boot() + OPEN + "file_put_contents($file = sys_get_temp_dir() . '/dsn', $dsn);";
    let stage = Stage::new(builder(&boot).ini(&alias));
    let first = stage.held(&mysql.relay.hold, &format!("return value($open(), {ID});"));
    let others = [
        "$dsn",
        "'main'",
        "\"uri:file://$file\"",
        "new SimpleXMLElement(\"<a>$dsn</a>\")",
    ]
    .map(|source| stage.waiting(&format!("return value($open([], {source}), {ID});")));

    let socket = mysql.server.socket().display();
    let elsewhere = format!("return value($open([], 'mysql:unix_socket={socket}'), 'SELECT 1');");
    assert_eq!(stage.run(&elsewhere), "1");
    let unparked = stage.run("return unparkable($open);");
    assert_refused(
        &unparked,
        "PDOException: persistent connection not built:",
        "cannot wait",
    );

    mysql.relay.hold.release();
    let id = first.text();
    others
        .into_iter()
        .for_each(|other| assert_eq!(other.text(), id));

    // An unused one is pinged, and replaced.
    mysql.server.sql(&format!("KILL {id}"));
    let new_id = stage.run(&format!("return value(@$open(), {ID});"));
    assert!(new_id.parse::<u32>().unwrap() > id.parse().unwrap());
}

#[test]
fn a_hung_connect_delays_no_other_source_however_either_is_spelt() {
    let mysql = Mysql::start();
    let stage = Stage::new(builder(&(mysql.boot() + OPEN)));
    let port = mysql.relay.addr().port();
    let free_relay = Relay::to_socket(mysql.server.socket());
    let spellings = |port: u16| {
        let dsn = |name| format!("'mysql:host=127.0.0.1;port={port};charset={name}'");
        [
            format!("'mysql:host=[::ffff:127.0.0.1];port={port}'"),
            format!(
                "(file_put_contents($file = sys_get_temp_dir() . '/{port}', {}) ? \"uri:file://$file\" : '')",
                dsn("utf8")
            ),
            format!("new SimpleXMLElement('<a>' . {} . '</a>')", dsn("latin1")),
        ]
        .map(|source| format!("return value($open([], {source}), 'SELECT 1');"))
    };
    mysql.relay.hold.engage();
    let hung = spellings(port).map(|code| stage.start(&code));
    mysql.relay.hold.wait_for(3);
    for code in spellings(free_relay.addr().port()) {
        assert_eq!(stage.run(&code), "1", "{code}");
    }
    mysql.relay.hold.release();
    assert_eq!(hung.map(|request| request.text()), ["1"; 3]);
}

#[test]
fn a_hung_connect_fails_the_others_at_the_bound() {
    let mysql = Mysql::start();
    let stage = Stage::new(builder(&(mysql.boot() + OPEN)).ini("default_socket_timeout = 1"));
    let first = stage.held(&mysql.relay.hold, "return value($open(), 'SELECT 1');");
    assert_refused(
        &stage.run("$open();"),
        "PDOException: persistent connection not built:",
        "after 1 s",
    );
    mysql.relay.hold.release();
    assert_eq!(first.text(), "1");
}

#[test]
fn a_held_connection_is_neither_pinged_nor_changed_nor_rolled_back_by_others() {
    let mysql = Mysql::start();
    let stage = Stage::new(builder(&(mysql.boot() + OPEN)));
    let begin =
        "$own = $open(); $own->beginTransaction(); $own->exec(\"INSERT INTO t (v) VALUES ('a')\");";
    let holder = stage.paused(&format!(
        "{begin} pause(); $id = value($own, {ID}); $own->commit(); return $id;"
    ));
    mysql.relay.hold.engage();
    stage.run("$open(); $open([PDO::ATTR_ERRMODE => PDO::ERRMODE_EXCEPTION]);");
    mysql.relay.hold.release();

    let extra = [
        "PDO::ATTR_ERRMODE => PDO::ERRMODE_SILENT",
        "PDO::ATTR_EMULATE_PREPARES => false",
        "PDO::ATTR_AUTOCOMMIT => true",
    ]
    .map(|option| stage.run(&format!("return value($open([{option}]), {ID});")));
    stage.server.wait_for_log("so the constructor gets another");
    assert!(
        extra.iter().all(|id| *id == extra[0]),
        "the extra link is reused: {extra:?}"
    );
    assert_ne!(holder.resume(), extra[0]);
    assert_eq!(mysql.take_rows(), "a");

    // The holder's last handle rolls back, wherever it is dropped.
    let two = format!(
        "{begin} $more = $open(); value($more, 'SELECT 1'); $own = null; return $more->commit();"
    );
    assert_eq!(stage.run(&two), "true");
    assert_eq!(mysql.take_rows(), "a");
    let holder = stage.paused(&format!(
        "{begin} $GLOBALS['kept'] = $own; $own = null; pause();"
    ));
    stage.run("$kept = null;");
    assert_eq!(mysql.take_rows(), "");
    holder.resume();
}

#[test]
fn a_persistent_postgresql_connection_is_not_reset_under_its_holder() {
    let postgres = postgres();
    let stage = Stage::new(builder(&postgres_boot(&postgres)));
    let answers = stage.in_turns(
        "$own = pg_pconnect($conninfo); pg_query($own, \"BEGIN; SET application_name = a; INSERT INTO t (v) VALUES ('a')\");
         pause(); return pg_fetch_result(pg_query($own, 'SHOW application_name'), 0, 0);",
        "pg_query(pg_pconnect($conninfo), \"INSERT INTO t (v) VALUES ('b')\");",
    );
    assert_eq!(answers, ["a", "null"]);
    assert_eq!(take_postgres_rows(&postgres), "b");
}

#[test]
fn a_persistent_mysqli_link_goes_back_without_its_transaction() {
    let mysql = Mysql::start();
    let stage = Stage::new(builder(""));
    let port = mysql.relay.addr().port();
    for ending in ["", "$own->close();"] {
        let code = format!(
            "$own = new mysqli('p:127.0.0.1', 'root', '', 'test', {port}); $own->begin_transaction();
             $own->query(\"INSERT INTO t (v) VALUES ('a')\"); {ending}"
        );
        assert_eq!(stage.run(&code), "null");
        mysql.server.sql("LOCK TABLES test.t WRITE NOWAIT");
        assert_eq!(mysql.take_rows(), "");
    }
}

#[test]
fn extra_connections_number_no_more_than_the_requests_that_overlap() {
    let mysql = Mysql::start();
    let stage = Stage::new(builder(&(mysql.boot() + OPEN)));
    let code = format!(
        "$own = $open([PDO::ATTR_EMULATE_PREPARES => false]); pause(); return value($own, {ID});"
    );
    let mut ids = std::collections::BTreeSet::new();
    for _ in 0..3 {
        let overlapping: Vec<_> = (0..10).map(|_| stage.paused(&code)).collect();
        ids.extend(overlapping.into_iter().map(|request| request.resume()));
    }
    assert_eq!(ids.len(), 10, "{ids:?}");

    let code = code.replace("pause()", "oxphp_usleep(500)");
    let length = format!("Content-Length: {}", code.len());
    std::thread::scope(|scope| {
        for mut client in (0..10).map(|_| stage.server.connect()) {
            let (code, ids, length) = (&code, &ids, &*length);
            scope.spawn(move || {
                for _ in 0..100 {
                    client.send_head("POST /?name=many", &[length]).send(code);
                    assert!(ids.contains(&client.read_response().text()));
                }
            });
        }
    });
}
