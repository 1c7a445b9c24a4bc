//! Each request has its own deadline, and the process has none.

use std::thread::sleep;
use std::time::{Duration, Instant};

use test_support::{Process, wait_until};

use super::stage::{begin, failing, output, park, pid, run};
use crate::scenes::end_of;

const TIMED_OUT: &str = "Maximum execution time of 1 second exceeded";
const PHP_CONNECTION_TIMEOUT: u64 = 2;

#[test]
fn neither_idle_time_nor_earlier_requests_count_towards_the_time_limit() {
    let server = failing("").ini("max_execution_time = 2").start();
    let before = pid(&server);
    // The idleness is what is being tested.
    sleep(Duration::from_millis(2200));
    for _ in 0..3 {
        output(
            &server,
            "for ($end = microtime(true) + 0.7; microtime(true) < $end;);",
        );
    }
    output(&server, "set_time_limit(0);");
    let start = Instant::now();
    run(&server, "while (true);").assert_status(504);
    assert!(start.elapsed() >= Duration::from_secs(2));
    assert_eq!(pid(&server), before);
}

#[test]
fn parked_request_ends_at_the_deadline_that_the_bootstrap_set() {
    let server = failing("set_time_limit(1);").start();
    let unlimited = park(
        &server,
        "set_time_limit(0); PARK; echo connection_status();",
    );
    let extended = park(
        &server,
        "set_time_limit(600); PARK; echo connection_status();",
    );
    let start = Instant::now();
    run(&server, "mark_end('late'); oxphp_sleep(600);").assert_status(504);
    assert!(start.elapsed() >= Duration::from_secs(1));
    let end = end_of(&server, "late");
    assert_eq!(end["status"], PHP_CONNECTION_TIMEOUT);
    assert_eq!(end["error"], TIMED_OUT);
    assert_eq!(server.wait_for_log(TIMED_OUT).level, "ERROR");
    for parked in [unlimited, extended] {
        assert_eq!(parked.resume().assert_status(200).text(), "0");
    }
}

/// The upper bounds are tried until they hold, since a loaded machine can delay any one attempt.
#[test]
fn parked_request_gets_its_504_on_time() {
    let hung = "$pair = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
        fread($pair[0], 1);";
    // Where the worker itself cannot answer, the supervisor does so 2 s after the limit.
    let rows = [
        ("0", "oxphp_sleep(10);", 2000),
        ("all", hung, 2000),
        ("0", hung, 3250),
    ];
    std::thread::scope(|scope| {
        for (hooks, code, millis) in rows {
            scope.spawn(move || {
                let builder = (failing("set_time_limit(1);").expect_crashes())
                    .env("RUNTIME_HOOKS", hooks)
                    .env("DRAIN_TIMEOUT_SECONDS", "1");
                wait_until(&format!("{code} to end within {millis} ms"), || {
                    let server = builder.start();
                    pid(&server);
                    let start = Instant::now();
                    run(&server, code).assert_status(504);
                    let elapsed = start.elapsed().as_millis();
                    assert!(elapsed >= 1000, "{code} ended after {elapsed} ms");
                    elapsed < millis
                });
            });
        }
    });
}

#[test]
fn another_request_restarting_its_limit_extends_no_other() {
    let server = failing("").start();
    let mut late = park(&server, "mark_end('late'); set_time_limit(1); PARK;").connection;
    let code = "while (!file_exists(SIGNALS . '/late.end.mark')) { set_time_limit(600); oxphp_usleep(5000); }";
    output(&server, code);
    late.read_response().assert_status(504);
}

#[test]
fn deadline_of_a_parked_request_does_not_hit_the_running_one() {
    let server = failing("").start();
    let mut late = park(&server, "set_time_limit(1); PARK;").connection;
    let code =
        "for ($end = microtime(true) + 1.5; microtime(true) < $end;); echo connection_status();";
    assert_eq!(output(&server, code), "0");
    late.read_response().assert_status(504);
}

#[test]
fn bootstrap_and_the_code_after_the_loop_are_not_ended_by_a_requests_limit() {
    let source = "<?php require_once 'helpers.php';
        oxphp_worker(function () { set_time_limit(1); OxPHP\\Server\\Worker::current()->scheduleExit(); });
        for ($end = microtime(true) + 1.3; microtime(true) < $end;); mark('after');";
    let server = failing("").bootstrap(source).start();
    output(&server, "");
    server.site().wait_for_mark("after");
}

#[test]
fn request_stuck_in_a_native_call_gets_504_and_its_process_is_replaced() {
    let server = failing("")
        .env("DRAIN_TIMEOUT_SECONDS", "1")
        .expect_crashes()
        .expect_error("deadline")
        .start();
    let stuck = Process::with_pid(pid(&server));
    let code = "$pair = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
        stream_set_timeout($pair[0], 600); set_time_limit(1); fread($pair[0], 1);";
    begin(&server, code).read_response().assert_status(504);
    wait_until("the stuck process to go", || !stuck.is_running());
    assert_ne!(pid(&server), stuck.pid);
}
