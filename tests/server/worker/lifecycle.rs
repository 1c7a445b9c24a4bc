//! The bootstrap, the loop and what follows it.

use test_support::{Endpoint, Server, Signal, json, wait_until};

use super::stage::{begin, output, park, resident, run};
use crate::scenes::pool;

const COUNTING: &str = "<?php $served = 0;
    oxphp_worker(function () use (&$served) { echo ++$served; });";

#[track_caller]
fn assert_resident(server: &Server) {
    for served in ["1", "2"] {
        assert_eq!(server.get("/any/path").text(), served);
    }
}

#[test]
fn each_process_boots_once_and_calls_its_handler_without_arguments() {
    let boot = r#"file_put_contents(SIGNALS . '/boots.mark', getmypid() . "\n", FILE_APPEND);"#;
    let handler =
        "reply([func_get_args(), oxphp_is_worker(), oxphp_server_info()['worker_mode']]);";
    let server = pool(2).worker_after(boot, handler).start();
    let boots = || server.site().wait_for_mark("boots").lines().count();
    wait_until("both processes to boot", || boots() == 2);
    for _ in 0..10 {
        assert_eq!(server.connect().get("/").json(), json!([[], true, true]));
    }
    assert_eq!(boots(), 2);
}

#[test]
fn entry_file_may_lie_outside_the_document_root() {
    let builder = pool(1)
        .file("../app.php", COUNTING)
        .env("WORKER_MODE_ENABLED", "true");
    let site = builder.build_site();
    let relative = builder.clone().env("ENTRY_FILE", "../app.php");
    let absolute = builder.env("ENTRY_FILE", site.dir().join("app.php"));
    let rootless = absolute.clone().env("DOCUMENT_ROOT", "false");
    for builder in [relative, absolute, rootless] {
        assert_resident(&builder.start_on(&site));
    }
}

#[test]
fn worker_file_still_selects_worker_mode_and_max_requests_is_ignored() {
    let builder = pool(1).file("app.php", COUNTING).file("old.php", COUNTING);
    let deprecated = builder
        .env("WORKER_FILE", "old.php")
        .env("WORKER_MAX_REQUESTS", "1");
    let server = deprecated.start();
    server.log().expect("WARN", "WORKER_FILE");
    assert_resident(&server);

    let both = deprecated.worker("echo 'new';").start();
    assert_eq!(both.get("/").text(), "new");
}

#[test]
fn no_request_overlaps_a_bootstrap_that_sleeps() {
    let boot = "if (file_exists(SIGNALS . '/booted.mark')) park_at_gate('second-boot');
        mark('booted'); $is_booted = true;";
    let server = resident(boot).start();
    output(&server, "OxPHP\\Server\\Worker::current()->scheduleExit();");
    server.site().wait_for_arrival("second-boot");
    let mut early = begin(&server, "reply($GLOBALS['is_booted']);");
    server.wait_for_metric("oxphp_queue_depth", 1);
    server.site().open_gate("second-boot");
    assert_eq!(early.read_response().json(), true);
}

#[test]
fn bootstrap_output_and_headers_reach_no_client() {
    let server = resident("http_response_code(418); header('X-Boot: 1'); echo 'booting';").start();
    let response = run(&server, "header('X-Own: 1'); echo 'own';")
        .assert_status(200)
        .assert_header("x-boot", None)
        .assert_header("x-own", "1");
    assert_eq!(response.text(), "own");
}

const OUTLIVES_LOOP: &str = "<?php require_once 'helpers.php'; require 'boot.php';
    $pid = getmypid(); $witness = new Witness(\"boot-$pid\");
    register_shutdown_function(fn () => mark(\"shutdown-$pid\"));
    $result = oxphp_worker(function () { wait_at_gate($_GET['gate']); echo getmypid(); });
    mark(\"after-$pid\", json_encode($result));";

#[track_caller]
fn assert_ends_in_order(server: &Server, pid: i32) {
    let site = server.site();
    site.wait_for_mark(&format!("boot-{pid}.destructed"));
    assert_eq!(site.mark(&format!("after-{pid}")).unwrap(), "true");
    assert!(site.mark(&format!("shutdown-{pid}")).is_some());
}

#[test]
fn code_after_the_loop_runs_at_a_reload_and_at_shutdown() {
    let server = resident("").bootstrap(OUTLIVES_LOOP).start();
    server.site().open_gate("open");
    for signal in [Signal::SIGHUP, Signal::SIGTERM] {
        let pid = server.get("/?gate=open").text().parse().unwrap();
        assert_eq!(server.site().mark(&format!("shutdown-{pid}")), None);
        server.signal(signal);
        assert_ends_in_order(&server, pid);
    }
}

#[test]
fn code_after_the_loop_runs_when_an_idle_process_retires() {
    let server = resident("")
        .bootstrap(OUTLIVES_LOOP)
        .env("PHP_WORKERS", "1:2")
        .env("PHP_WORKERS_IDLE_SECONDS", "1")
        .start();
    let busy = ["a", "b"].map(|gate| {
        let response = server.request(&format!("/?gate={gate}")).spawn();
        (gate, response, server.site().wait_for_arrival(gate))
    });
    let pids = busy.map(|(gate, response, pid)| {
        server.site().open_gate(gate);
        response.finish().assert_status(200);
        pid
    });
    let kept = server.wait_for_workers(1)[0].pid;
    assert_ends_in_order(&server, pids.into_iter().find(|&pid| pid != kept).unwrap());
}

#[test]
fn request_ends_with_shutdown_functions_then_the_session_write_then_the_rollback() {
    let boot = "session_set_save_handler(new class extends SessionHandler {
        function write($id, $data): bool {
            mark('written', json_encode([$data, ini_get('precision'), getenv('OWN'), $_GET]));
            return parent::write($id, $data);
        }
    }, false);";
    let server = resident(boot).start();
    let code = "ini_set('precision', '5'); putenv('OWN=yes'); $_GET['own'] = 1; session_start();
        register_shutdown_function(fn () => $_SESSION['late'] = 1); PARK;";
    park(&server, code).resume().assert_status(200);
    assert_eq!(
        server.site().wait_for_mark("written"),
        r#"["late|i:1;","5","yes",{"own":1}]"#
    );
}

#[test]
fn cycles_are_collected_outside_any_request_and_with_no_time_limit() {
    let server = resident("set_time_limit(1);").start();
    // Enough to be worth collecting, and too few for PHP to do so inside the request.
    let code = "$_GET['own'] = 1;
        for ($i = 0; $i < 5000; $i++) { $cycle = new stdClass(); $cycle->self = $cycle; }
        $cycle->slow = new class { function __destruct() {
            echo 'unheard'; oxphp_sleep(1.2); mark('collected', json_encode([$_GET, Fiber::getCurrent()]));
        } };";
    assert_eq!(output(&server, code), "");
    assert_eq!(server.site().wait_for_mark("collected"), "[[],null]");
    assert_eq!(output(&server, ""), "");
}

#[test]
fn objects_in_superglobals_are_released_when_their_request_ends() {
    let server = resident("").start();
    for name in [
        "GET", "POST", "COOKIE", "FILES", "SERVER", "REQUEST", "ENV", "SESSION",
    ] {
        output(&server, &format!("$_{name}['x'] = new Witness('{name}');"));
        server.site().wait_for_mark(&format!("{name}.destructed"));
    }
}
