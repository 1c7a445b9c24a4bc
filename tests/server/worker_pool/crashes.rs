//! A resident worker that dies or hangs, with several requests in it.

use std::net::TcpListener;

use test_support::{Endpoint, Process, Signal, wait_until};

use super::{park, pid, resident};
use crate::scenes::{cancelled, hold};

#[test]
fn killed_worker_fails_only_its_own_requests_and_the_log_names_them() {
    let server = resident(2)
        .env("WORKER_MAX_CONCURRENCY", "2")
        .expect_crashes()
        .start();
    let parked = ["a", "b", "c", "d"].map(|gate| (gate, park(&server, gate)));
    let victim = parked[0].1.pid;
    Process::with_pid(victim).signal(Signal::SIGKILL);
    let death = server.wait_for_log("Worker process died");
    assert_eq!(death.fields["requests"], 2);
    for (gate, request) in parked {
        let lost = request.pid == victim;
        server.site().open_gate(gate);
        assert_eq!(request.status(), if lost { 500 } else { 200 });
        if lost {
            server.wait_for_log(&format!("/park/{gate}"));
        }
    }
    assert_eq!(server.metric("oxphp_dropped_requests_total"), 2);
    assert_eq!(server.metric("oxphp_worker_recycles_total"), 0);
    server.wait_for_metric("oxphp_workers_current", 2);
}

#[test]
fn stuck_request_gets_its_504_and_its_parked_neighbour_goes_on() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = resident(1).expect_error("Maximum execution time").start();
    let neighbour = park(&server, "neighbour");
    let target = format!("/stuck?peer={}", silent.local_addr().unwrap());
    server.get(&target).assert_status(504);
    assert_eq!(server.metric(&cancelled("timeout")), 1);
    server.wait_for_metric(r#"oxphp_worker_stuck_total{kind="io",worker_id="0"}"#, 1);

    drop(silent);
    server.site().open_gate("neighbour");
    assert_eq!(neighbour.status(), 200);
}

#[test]
fn slow_bootstrap_after_a_crash_is_not_taken_for_a_held_lock() {
    let server = resident(1)
        .worker_after("usleep(800000);", "echo getmypid();")
        .expect_crashes()
        .start();
    let prototype = server.prototype();
    let old = pid(&server);
    Process::with_pid(old).signal(Signal::SIGKILL);
    server.wait_for_log("Worker process died");
    assert_ne!(pid(&server), old);
    assert_eq!(server.prototype().pid, prototype.pid);
    assert_eq!(server.log().count("APCu"), 0);
}

#[test]
fn apcu_lock_of_a_killed_worker_is_recovered_by_a_new_generation() {
    let server = resident(1)
        .worker(
            "if ($_GET) { apcu_entry('key', fn () => wait_at_gate($_GET['gate'])); }
            echo apcu_inc('count');",
        )
        .env("DRAIN_TIMEOUT_SECONDS", "1")
        .expect_crashes()
        .start();
    let old = server.prototype();
    let holder = hold(&server, "locked");
    holder.worker.signal(Signal::SIGKILL);
    holder.response.finish().assert_status(500);
    assert_eq!(server.get("/").assert_status(200).text(), "1");
    wait_until("the old generation to go", || !old.is_running());
}
