//! A scaling pool of workers that overlap requests.

use test_support::{Endpoint, wait_until};

use super::{park, pid, resident};

#[test]
fn pool_grows_when_requests_share_a_worker_and_retires_only_the_idle() {
    let server = resident(1)
        .env("PHP_WORKERS", "1:2")
        .env("PHP_WORKERS_IDLE_SECONDS", "1")
        .start();
    let mut events = server.request("/events").spawn();
    let first: i32 = events.read_line().parse().unwrap();
    let parked = park(&server, "a");
    let workers = server.wait_for_workers(2);
    let second = workers.iter().find(|worker| worker.pid != first).unwrap();
    server.site().open_gate("a");
    assert_eq!(parked.status(), 200);

    let reason = server
        .site()
        .wait_for_mark(&format!("after-loop-{}", second.pid));
    assert_eq!(reason, "none");
    server.wait_for_metric("oxphp_workers_retired_total", 1);
    assert_eq!(server.metric("oxphp_worker_recycles_total"), 0);
    assert_eq!(server.metric("oxphp_workers_spawned_total"), 2);
    assert!(!events.is_finished());
    server.site().open_gate("events");
    events.finish().assert_status(200);
    wait_until("one worker to be left", || server.workers().len() == 1);
    assert_eq!(pid(&server), first);
}

#[test]
fn one_worker_holds_more_requests_than_the_queue_has_places() {
    let server = resident(1)
        .env("QUEUE_CAPACITY", "1")
        .env("WORKER_MAX_CONCURRENCY", "20")
        .start();
    let gates: Vec<_> = (0..20).map(|index| index.to_string()).collect();
    let parked: Vec<_> = gates.iter().map(|gate| park(&server, gate)).collect();
    for (gate, request) in gates.iter().zip(parked) {
        server.site().open_gate(gate);
        assert_eq!(request.status(), 200);
    }
}
