//! Native crashes, calls that never return, and locks that die with their holder.

use std::net::TcpListener;

use test_support::{Endpoint, Load, Process, ServerBuilder, Signal, wait_until};

use crate::scenes::{
    assert_serves, enqueue, health, hold, php, pool, preloading, records, refused, running,
};

#[test]
fn segfault_fails_one_request_visibly_and_is_not_replayed() {
    let code =
        "require 'record.php'; if (isset($_GET['flush'])) { echo PHP_EOL; oxphp_stream_flush(); }
        wait_at_gate($_GET['id']); FFI::cdef('size_t strlen(uintptr_t);')->strlen(1);";
    let server = running(code)
        .workers(2)
        .ini("ffi.enable = 1")
        .expect_crashes()
        .start();
    let bystander = hold(&server, "bystander");
    server.site().open_gate("unanswered");
    let post = server.request("/test.php?id=unanswered").body("order=1");
    post.send().assert_status(500);
    let death = server.wait_for_log("Worker process died");
    assert!(death.contains("SIGSEGV"), "{}", death.raw);
    server.wait_for_log("/test.php");
    assert_eq!(server.metric("oxphp_dropped_requests_total"), 1);

    let mut begun = server
        .request("/test.php?id=begun&flush")
        .body("order=2")
        .spawn();
    assert_eq!(begun.read_line(), "begun");
    server.site().open_gate("begun");
    assert!(begun.try_finish().is_err(), "the response looked complete");

    assert_serves(&server);
    bystander.release();
    assert_eq!(records(&server).len(), 2);
    assert_eq!(server.metric("oxphp_workers_spawned_total"), 4);
}

#[test]
fn worker_stuck_on_a_silent_socket_gives_504_and_is_replaced() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let code = format!(
        "require 'record.php'; $socket = stream_socket_client('tcp://{}');
        stream_set_timeout($socket, 600); set_time_limit(1); fread($socket, 1);",
        silent.local_addr().unwrap()
    );
    let server = running(&code)
        .workers(2)
        .env("DRAIN_TIMEOUT_SECONDS", "1")
        .env("REQUEST_TIMEOUT_SECONDS", "1")
        .expect_crashes()
        .expect_error("deadline")
        .start();
    let bystander = hold(&server, "bystander");
    server.get("/test.php?id=stuck").assert_status(504);
    assert_serves(&server);
    let [(_, pid)] = records(&server)[..] else {
        panic!("the script ran more than once");
    };
    assert!(
        server
            .wait_for_workers(2)
            .iter()
            .all(|worker| worker.pid != pid)
    );
    server.wait_for_log("/test.php");
    bystander.release();
}

/// `/test.php` stops at the gate `locked` with APCu's lock held, and `/use.php` needs that lock.
fn locking_apcu() -> ServerBuilder {
    running("apcu_entry('key', fn () => wait_at_gate('locked'));")
        .file(
            "use.php",
            php("apcu_store('other', 'stored'); echo apcu_fetch('other');"),
        )
        .expect_crashes()
}

#[test]
fn apcu_lock_of_a_killed_worker_is_recovered_by_a_new_generation() {
    let server = locking_apcu()
        .workers(2)
        .file("pid.php", "<?php echo getmypid();")
        .start();
    let old = server.prototype();
    let bystander = hold(&server, "bystander");
    let holder = server.request("/test.php").spawn();
    Process::with_pid(server.site().wait_for_arrival("locked")).signal(Signal::SIGKILL);
    holder.finish().assert_status(500);

    wait_until("a new generation to take over", || {
        // What becomes of a request sent before the takeover is the next test's subject.
        let probe = server.request("/pid.php").arg("--max-time").arg("1");
        let is_new = |pid: String| old.children().iter().all(|old| old.pid.to_string() != pid);
        (probe.try_send()).is_ok_and(|response| is_new(response.assert_status(200).text()))
    });
    assert_eq!(server.get("/use.php").assert_status(200).text(), "stored");
    bystander.release();
    server.wait_for_workers(2);
}

#[test]
fn apcu_lock_of_a_killed_worker_does_not_fail_a_queued_request() {
    let server = locking_apcu().env("DRAIN_TIMEOUT_SECONDS", "1").start();
    let holder = server.request("/test.php").spawn();
    let worker = Process::with_pid(server.site().wait_for_arrival("locked"));
    let queued = enqueue(&server, server.request("/use.php"));
    worker.signal(Signal::SIGKILL);
    holder.finish().assert_status(500);
    assert_eq!(queued.finish().assert_status(200).text(), "stored");
}

#[test]
fn replacement_that_is_slow_but_awake_is_not_taken_for_a_held_lock() {
    // It stands for a worker that gets no CPU in the middle of its check.
    let slow = "<?php function apcu_store() { for ($end = microtime(true) + 0.8; microtime(true) < $end;); }";
    let builder = preloading(pool(1), slow).ini("disable_functions = apcu_store");
    let server = builder.expect_crashes().start();
    let prototype = server.prototype();
    server.wait_for_workers(1)[0].signal(Signal::SIGKILL);
    server.wait_for_log("Worker process died");
    assert_serves(&server);
    assert_eq!(server.prototype(), prototype);
    assert_eq!(server.metric("oxphp_workers_spawned_total"), 2);
}

#[test]
fn pool_that_cannot_boot_refuses_requests_and_fails_probes_until_it_can() {
    let server = preloading(pool(1).file("logo.txt", "static"), "<?php")
        .expect_crashes()
        .expect_error("preload")
        .expect_error("prototype")
        .start();
    server.site().write("../preload.php", "<?php function (");
    server.prototype().signal(Signal::SIGKILL);
    server.wait_for_log("preload.php");

    server.get("/hello.php").assert_status(500);
    assert_eq!(server.metric(&refused("pool_unavailable")), 1);
    assert_eq!(server.get("/logo.txt").text(), "static");
    assert_eq!(health(&server), [200, 503, 503, 503]);
    let report = server.internal().get("/health").json();
    assert_eq!(report["status"], "degraded");
    assert_eq!(report["executor_healthy"], false);

    server.site().write("../preload.php", "<?php");
    wait_until("the pool to return", || health(&server) == [200; 4]);
    assert_serves(&server);
}

#[test]
fn an_upload_learns_its_limit_although_the_prototype_dies() {
    const FOLDERS: usize = 500;
    let builder = pool(1).expect_error("prototype process died");
    let server = builder.expect_crashes().start();
    // The limit of each folder is asked for anew.
    (0..FOLDERS).for_each(|it| _ = server.site().write(&format!("{it}/a.php"), "<?php"));
    let upload = |turn: usize| {
        let mut connection = server.connect();
        let line = format!("POST /{}/a.php", turn % FOLDERS);
        connection.send_head(&line, &["Content-Length: 100000000"]);
        connection.read_response().assert_status(413);
    };
    Load::run(
        2,
        || upload,
        |load| {
            for deaths in 1..=3 {
                load.advance(4);
                server.prototype().signal(Signal::SIGKILL);
                server.wait_for_log_count("prototype process died", deaths);
            }
            load.advance(4);
        },
    );
}
