//! What a bootstrap may leave open, and which settings are refused.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;

use test_support::{Endpoint, Server, Site};

use super::one_worker;

#[test]
fn a_bootstrap_that_leaves_what_cannot_be_rolled_back_fails_with_its_name() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let peer = listener.local_addr().unwrap();
    let remedy = "close it before oxphp_worker()";
    let rows = [
        (format!("stream_socket_client('tcp://{peer}')"), format!("a connection to {peer}"), remedy),
        ("stream_socket_server('tcp://127.0.0.1:0')".into(), "a socket on 127.0.0.1:".into(), remedy),
        ("new PDO('sqlite:' . sys_get_temp_dir() . '/empty.db')".into(), "tmp/empty.db".into(), "SQLite database"),
        (
            "new SQLite3(sys_get_temp_dir() . '/used.db'); $open->exec('CREATE TABLE IF NOT EXISTS t (n)')".into(),
            "tmp/used.db".into(),
            "SQLite database",
        ),
        ("popen('true', 'r')".into(), "a pipe".into(), remedy),
        (r"OxPHP\Coroutine::create(fn () => oxphp_sleep(60))".into(), "a coroutine".into(), "running"),
    ];
    for (opening, name, detail) in rows {
        let server = one_worker()
            .worker_after(&format!("$open = {opening};"), "echo 'served';")
            .expect_error("the bootstrap left")
            .start();
        let error = server.wait_for_log("the bootstrap left");
        assert!(
            error.contains(&name) && error.contains(detail),
            "{}",
            error.raw
        );
        server.get("/").assert_status(503);
    }
}

#[test]
fn a_snapshot_is_refused_inside_a_fiber() {
    let server = one_worker()
        .bootstrap("<?php (new Fiber(fn () => oxphp_worker(fn () => null)))->start();")
        .expect_error("outside any")
        .start();
    server.wait_for_log("the bootstrap left a Fiber running");
}

#[test]
fn logs_that_the_bootstrap_opened_keep_working() {
    let boot = "$logs = [fopen('../appended.log', 'a'), fopen('../written.log', 'w'), fopen('../both.log', 'w+'),
            stream_socket_client('udg://' . realpath('../log.sock'))];
        $duplicates = [fopen('php://stderr', 'w'), fopen('php://stdout', 'w'), fopen('/dev/null', 'w')];";
    let handler =
        "foreach ($GLOBALS['logs'] as $log) { fwrite($log, $_GET['line']); fclose($log); }
        fwrite($GLOBALS['duplicates'][0], \"<$_GET[line]>\");";
    let builder = one_worker().worker_after(boot, handler);
    let site = builder.build_site();
    let path = site.dir().join("log.sock");
    let syslog = UnixDatagram::bind(&path).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o666)).unwrap();
    let server = builder.start_on(&site);
    for line in ["a", "b", "c"] {
        server.get(&format!("/?line={line}")).assert_status(200);
        let mut received = [0];
        syslog.recv(&mut received).unwrap();
        assert_eq!(received, line.as_bytes());
    }
    for log in ["appended.log", "written.log", "both.log"] {
        assert_eq!(
            fs::read_to_string(site.dir().join(log)).unwrap(),
            "abc",
            "{log}"
        );
    }
    assert!(server.stderr().contains("<a><b><c>"));
}

#[test]
fn settings_that_contradict_each_other_stop_the_start() {
    let site = Site::builder().app("laravel").build();
    let rows: [(&[_], _); 5] = [
        (
            &[("WORKER_SNAPSHOT", "true")],
            "WORKER_SNAPSHOT needs WORKER_MODE_ENABLED",
        ),
        (
            &[("APP_PRESET", "yii")],
            "APP_PRESET=\\\"yii\\\" is invalid",
        ),
        (
            &[("APP_PRESET", "symfony")],
            "src/Kernel.php, which is missing",
        ),
        (
            &[("APP_PRESET", "laravel"), ("WORKER_SNAPSHOT", "false")],
            "combined with WORKER_SNAPSHOT=false",
        ),
        (
            &[("APP_PRESET", "laravel"), ("ENTRY_FILE", "../artisan")],
            "combined with an ENTRY_FILE",
        ),
    ];
    for (variables, problem) in rows {
        let builder = (variables.iter()).fold(Server::builder(), |builder, (name, value)| {
            builder.env(name, value)
        });
        builder.fail_to_start_on(&site).expect("ERROR", problem);
    }
}
