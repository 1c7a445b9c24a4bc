//! What operators see of resident workers.

use test_support::{Endpoint, Process, Signal, wait_until};

use super::{park, pid, recycles, resident};

const MEMORY: &str = r#"oxphp_worker_memory_bytes{worker="0"}"#;
const COUNT: &str = r#"oxphp_worker_requests_count{worker="0"}"#;
const ACTIVE: &str = r#"oxphp_worker_request_fibers_active{worker="0"}"#;
const UPTIME: &str = r#"oxphp_worker_uptime_seconds{worker="0"}"#;

#[test]
fn series_follow_requests_and_outlast_a_recycle() {
    let server = resident(1).start();
    assert_eq!(server.metric("oxphp_worker_mode_enabled"), 1);
    for series in [
        MEMORY,
        COUNT,
        ACTIVE,
        "oxphp_pool_stalled",
        &recycles("error"),
    ] {
        assert_eq!(server.metric(series), 0, "{series}");
    }
    assert!(server.find_metric(UPTIME) > Some(0.0));

    let parked = ["a", "b"].map(|gate| park(&server, gate));
    assert_eq!(server.metric(ACTIVE), 2);
    assert_eq!(server.metric("oxphp_busy_workers"), 1);
    let workers = server.internal().get("/__workers").json();
    assert_eq!(workers[0]["pid"], parked[0].pid);
    assert_eq!(workers[0]["requests"][0]["path"], "/park/a");
    assert_eq!(workers[0]["requests"][1]["path"], "/park/b");
    for (gate, request) in ["a", "b"].into_iter().zip(parked) {
        server.site().open_gate(gate);
        assert_eq!(request.status(), 200);
    }
    server.get("/leak").assert_status(200);
    server.wait_for_metric(COUNT, 3);
    wait_until("the heap to be reported", || {
        server.metric(MEMORY) > 1 << 20
    });

    server.get("/exit").assert_status(200);
    server.wait_for_metric(COUNT, 0);
    assert!(server.metric(MEMORY) > 1 << 20);
    pid(&server);
    wait_until("the new heap to be reported", || {
        server.metric(MEMORY) < 1 << 20
    });
    for series in [
        "requests_handled_total",
        "soft_resets_total",
        "request_duration_us_count",
    ] {
        server.wait_for_metric(&format!("oxphp_worker_{series}"), 5);
    }
    assert_eq!(server.metric(ACTIVE), 0);
}

#[test]
fn config_shows_the_worker_settings() {
    let server = resident(1).env("WORKER_MAX_MEMORY_MIB", "64").start();
    let config = server.internal().get("/config").json();
    assert_eq!(config["worker_mode_enabled"], true);
    assert_eq!(config["worker_max_memory_mib"], 64);
    assert_eq!(config["worker_max_concurrency"], 256);
}

#[test]
fn frozen_idle_worker_is_reported_until_it_works_again() {
    let server = resident(1).start();
    let worker = Process::with_pid(pid(&server));
    worker.signal(Signal::SIGSTOP);
    let queued = server.request("/").spawn();
    let warning = server.wait_for_log("PHP requests are waiting while the pool has idle workers");
    assert_eq!(warning.fields["queue_depth"], 1);
    assert_eq!(warning.fields["workers_idle"], 1);
    worker.signal(Signal::SIGCONT);
    queued.finish().assert_status(200);
    server.wait_for_log("PHP pool is reaching workers again");
}
