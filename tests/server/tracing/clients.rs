//! The spans of database, cache, cURL and file calls.

use test_support::{
    Endpoint, MariaDb, Memcached, Postgres, Redis, Relay, SlowHttp, Trace, Value, json,
};

use super::with_apm;

fn attributes(trace: &Trace) -> Vec<(&str, &Value)> {
    (trace
        .spans
        .iter()
        .map(|span| (&*span.name, &span.attributes)))
    .collect()
}

fn merged(base: &Value, more: Value) -> Value {
    let entries = [base, &more]
        .into_iter()
        .flat_map(|it| it.as_object().unwrap().clone());
    entries.collect()
}

#[test]
fn caches_curl_and_files_are_timed() {
    let (redis, memcached, http) = (Redis::start(), Memcached::start(), SlowHttp::start());
    let ports = [redis.addr, memcached.addr, http.addr()].map(|addr| addr.port());
    let target = format!(
        "/clients.php?redis={}&memcached={}&http={}",
        ports[0], ports[1], ports[2]
    );
    let (collector, builder) = with_apm();
    for server in builder.env("RUNTIME_HOOKS", "all").classic_and_resident() {
        let response = server.get(&target);
        assert_eq!(
            response.json(),
            json!(["1", "2", "3", "/page", "ab", "TypeError"])
        );
        let trace = collector.trace_of(&response);
        let expected = "Redis::connect Redis::set Redis::get Redis::mset Redis::mget Redis::hset \
            Redis::hget Redis::lpush Redis::rpush Redis::del \
            Memcached::set Memcached::get Memcached::setMulti Memcached::getMulti Memcached::delete \
            curl_init curl_setopt curl_exec curl_multi_exec \
            files(file_put_contents fopen fwrite fread file_get_contents fread)";
        assert_eq!(trace.outline(), expected);
        assert!(trace.spans.iter().all(|span| span.attributes == json!({})));
        assert_eq!(
            [trace.span("curl_exec").kind, trace.span("fopen").kind],
            ["CLIENT", "INTERNAL"]
        );
    }
}

#[test]
fn database_spans_show_the_statement_without_its_values() {
    let (mariadb, postgres) = (MariaDb::start(), Postgres::start());
    mariadb.sql("CREATE DATABASE shop");
    let relay = Relay::to_socket(mariadb.socket());
    let port = relay.addr().port();
    let (collector, builder) = with_apm();
    let builder = builder.env("RUNTIME_HOOKS", "all");
    for server in builder
        .env("OTEL_APM_SLOW_QUERY_MS", "600000")
        .classic_and_resident()
    {
        let trace = |query: &str| {
            let response = server
                .get(&format!("/databases.php?{query}"))
                .assert_status(200);
            let trace = collector.trace_of(&response);
            assert!(!format!("{trace:?}").contains("hunter2"), "{trace:?}");
            trace
        };
        let tcp = json!({"db.system": "mysql", "db.name": "shop", "server.address": "127.0.0.1", "server.port": port});
        let statement = |base: &Value, text: &str| {
            merged(
                base,
                json!({"db.operation": "SELECT", "db.statement": text}),
            )
        };
        let sockets = [mariadb.socket(), postgres.host()].map(|path| path.display());
        for (dsn, base) in [
            (
                format!("mysql:host=127.0.0.1;port={port};dbname=shop"),
                &tcp,
            ),
            (
                format!("mysql:unix_socket={}", sockets[0]),
                &json!({"db.system": "mysql"}),
            ),
            (
                format!("pgsql:host={};dbname=postgres", sockets[1]),
                &json!({"db.system": "postgresql", "db.name": "postgres"}),
            ),
            (
                "sqlite::memory:".into(),
                &json!({"db.system": "sqlite", "db.name": ":memory:"}),
            ),
        ] {
            let trace = trace(&format!("dsn={dsn}"));
            let prepared = statement(base, "select :a, ?");
            let failed = merged(
                &statement(base, "SELECT ? FROM nowhere"),
                json!({"error.type": "PDOException"}),
            );
            let expected = [
                ("PDO::__construct", base),
                ("PDO::query", &statement(base, "SELECT ?, ?")),
                ("PDO::prepare", &prepared),
                ("PDOStatement::execute", &prepared),
                ("PDO::exec", &failed),
            ];
            assert_eq!(attributes(&trace), expected);
            let statuses: Vec<_> = trace.spans.iter().map(|span| span.status).collect();
            assert_eq!(statuses, ["UNSET", "UNSET", "UNSET", "UNSET", "ERROR"]);
        }
        let expected = [
            ("mysqli::__construct", &tcp),
            ("mysqli::query", &statement(&tcp, "SELECT ?")),
            ("mysqli::prepare", &statement(&tcp, "SELECT ?, ?")),
            ("mysqli_stmt::prepare", &statement(&tcp, "SELECT ?")),
            ("mysqli_stmt::execute", &tcp),
        ];
        assert_eq!(attributes(&trace(&format!("port={port}"))), expected);

        for mode in ["NO_BACKSLASH_ESCAPES", "ANSI_QUOTES"] {
            let dsn = format!("mysql:unix_socket={}", sockets[0]);
            let trace = trace(&format!("dsn={dsn}&mode=SET+sql_mode={mode}"));
            let shown = trace.span("PDO::query").attributes["db.statement"]
                .as_str()
                .unwrap();
            assert!(
                shown.starts_with("SELECT ?, ?") && shown.ends_with("?…(truncated)"),
                "{shown}"
            );
        }
    }
}

#[test]
fn parameters_are_shown_on_request_unless_they_look_secret() {
    let (collector, builder) = with_apm();
    let server = (builder.env("OTEL_APM_DB_CAPTURE_PARAMS_ENABLED", "true"))
        .env("OTEL_APM_SLOW_QUERY_MS", "0")
        .env("OTEL_APM_MESSAGE_MAX_BYTES", "20")
        .start();
    let trace = collector.trace_of(&server.get("/parameters.php").assert_status(200));
    assert!(
        trace
            .spans
            .iter()
            .all(|span| span.attributes["oxphp.db.slow"] == true)
    );
    let shown = trace
        .spans
        .iter()
        .filter_map(|span| span.attributes["db.params"].as_str());
    let expected = [
        "[1, active]",
        "[2, bound]",
        "[***, ***]",
        "[***]",
        "[xxxxx…(truncated)",
    ];
    assert_eq!(shown.collect::<Vec<_>>(), expected);
}

#[test]
fn a_shared_connection_is_still_guarded_and_the_wait_for_it_is_in_the_span() {
    let mariadb = MariaDb::start();
    let relay = Relay::to_socket(mariadb.socket());
    let (collector, builder) = with_apm();
    let boot = format!(
        "$db = new PDO('mysql:host=127.0.0.1;port={}', 'root');",
        relay.addr().port()
    );
    let handler = r"global $db;
        OxPHP\go(function () { oxphp_usleep(1); mark($_GET['n']); });
        echo $db->query('SELECT ' . $_GET['n'])->fetchColumn();";
    let server = builder
        .env("RUNTIME_HOOKS", "all")
        .workers(1)
        .worker_after(&boot, handler)
        .start();
    server.get("/?n=0");
    relay.hold.engage();
    let pending = ["1", "2"].map(|n| {
        let pending = server.request(&format!("/?n={n}")).spawn();
        server.site().wait_for_mark(n);
        (n, pending)
    });
    relay.hold.release();
    let [first, second] = pending.map(|(n, pending)| {
        let response = pending.finish();
        assert_eq!(response.text(), n);
        collector.trace_of(&response).span("PDO::query").clone()
    });
    assert!(second.start < first.end && first.end < second.end);
    assert_eq!(second.attributes["server.port"], relay.addr().port());
}

#[cfg(php84)]
#[test]
fn pdo_connect_and_its_subclasses_have_spans() {
    let (collector, builder) = with_apm();
    let script = "<?php PDO::connect('sqlite::memory:')->query('SELECT 1');";
    for server in builder.file("connect.php", script).classic_and_resident() {
        let trace = collector.trace_of(&server.get("/connect.php").assert_status(200));
        assert_eq!(trace.outline(), "PDO::connect PDO::query");
        assert!((trace.spans.iter()).all(|span| span.attributes["db.system"] == "sqlite"));
    }
}
