//! A worker is replaced, and no request notices.

use std::collections::BTreeSet;

use test_support::{Endpoint, Process, wait_until};

use super::{park, pid, recycles, resident, under_load};
use crate::scenes::{end_of, enqueue, health};

#[test]
fn replacement_takes_the_slot_at_once_while_a_parked_request_finishes() {
    let server = resident(1).start();
    let parked = park(&server, "a");
    let old = parked.pid;
    assert_eq!(server.get("/exit").text(), old.to_string());
    assert_ne!(pid(&server), old);
    assert_eq!(server.get("/id").text(), "0");
    let line = server.wait_for_log("Worker recycled");
    assert_eq!(
        (&*line.level, &*line.field("reason")),
        ("INFO", "scheduled")
    );
    server.wait_for_log("Recycled workers detected");
    assert_eq!(server.metric("oxphp_workers_current"), 2);

    server.site().open_gate("a");
    assert_eq!(parked.status(), 200);
    let reason = server.site().wait_for_mark(&format!("after-loop-{old}"));
    assert_eq!(reason, "scheduled");
    server.wait_for_metric("oxphp_workers_current", 1);
    assert_eq!(server.metric(&recycles("scheduled")), 1);
    assert_eq!(server.metric("oxphp_worker_recycles_total"), 1);
    assert_eq!(server.metric("oxphp_workers_retired_total"), 0);
}

#[test]
fn requests_queue_and_probes_stay_green_while_the_replacement_boots() {
    let server = resident(1).start();
    server.get("/slow").assert_status(200);
    server.get("/exit").assert_status(200);
    let new = server.site().wait_for_arrival("boot");
    let queued = enqueue(&server, server.request("/"));
    assert_eq!(health(&server), [200; 4]);
    server.site().open_gate("boot");
    assert_eq!(queued.finish().text(), new.to_string());
}

#[test]
fn leftovers_are_cancelled_after_the_drain_time_and_other_workers_are_spared() {
    let server = resident(1)
        .env("DRAIN_TIMEOUT_SECONDS", "1")
        .expect_error("Request cancelled")
        .start();
    let mut leftover = park(&server, "leftover");
    server.get("/exit").assert_status(200);
    let spared = park(&server, "spared");
    let refusal = leftover.connection.read_response().assert_status(503);
    refusal.assert_header("retry-after", "5");
    assert_eq!(
        end_of(&server, "leftover")["error"],
        "Request cancelled (shutdown)"
    );
    server
        .site()
        .wait_for_mark(&format!("after-loop-{}", leftover.pid));
    server.site().open_gate("spared");
    assert_eq!(spared.status(), 200);
}

#[test]
fn worker_that_lingers_after_its_loop_is_killed() {
    let server = resident(1)
        .env("DRAIN_TIMEOUT_SECONDS", "0")
        .expect_crashes()
        .start();
    server.site().open_gate("linger");
    let old = Process::with_pid(pid(&server));
    server.get("/exit").assert_status(200);
    server.wait_for_log("did not exit in time");
    wait_until("the old worker to go", || !old.is_running());
    server.site().open_gate("never");
    pid(&server);
}

#[test]
fn leaking_workers_are_replaced_under_load_without_a_failed_request() {
    let server = resident(4).env("WORKER_MAX_MEMORY_MIB", "8").start();
    let pids = under_load(&server, "/leak", |load| {
        for _ in 0..20 {
            load.advance(10);
            assert_eq!(health(&server), [200; 4]);
        }
    });
    let processes = pids.iter().collect::<BTreeSet<_>>().len();
    assert!(processes * 9 >= pids.len(), "a worker outlived its limit");
    assert!(server.metric(&recycles("max_memory")) >= processes as u64 - 4);
    let line = server.wait_for_log("Worker recycled");
    assert_eq!(line.fields["max_memory_bytes"], 8 << 20);
    assert!(line.fields["memory_bytes"].as_u64() > Some(8 << 20));
    server.wait_for_workers(4);
}

#[test]
fn exit_in_every_request_gives_each_its_own_process() {
    let server = resident(1).start();
    let pids = under_load(&server, "/exit", |load| load.advance(40));
    assert_eq!(pids.iter().collect::<BTreeSet<_>>().len(), pids.len());
}

#[test]
fn three_fatal_errors_are_a_recycle_with_warnings() {
    let server = resident(1).expect_error("broken").start();
    let old = pid(&server);
    for _ in 0..3 {
        server.get("/fatal").assert_status(500);
    }
    assert_ne!(pid(&server), old);
    server.wait_for_log("Dead workers detected, respawning");
    (server.log()).expect("WARN", "Worker retired after consecutive request failures");
    assert_eq!(server.metric(&recycles("error")), 1);
    assert_eq!(server.metric("oxphp_dropped_requests_total"), 0);
}
