//! An OPcache restart replaces resident workers in turn.

use test_support::{Endpoint, Server, wait_until};

use super::{pid, recycles, resident, under_load};

fn wait_for_fresh_cache(server: &Server, workers: u64) {
    server.wait_for_log("OPcache restart done");
    server.wait_for_metric(&recycles("scheduled"), 2 * workers);
    server.wait_for_metric("oxphp_workers_current", workers);
    assert_eq!(server.get("/cached").text(), "true");
}

#[test]
fn reset_under_load_fails_no_request_and_caching_resumes() {
    for workers in [1, 3] {
        let server = resident(workers as usize).start();
        under_load(&server, "/", |load| {
            server.get("/reset").assert_status(200);
            wait_for_fresh_cache(&server, workers);
            load.advance(300);
        });
        let answers = under_load(&server, "/cached", |load| load.advance(100));
        assert!(answers.iter().all(|cached| cached == "true"));
        assert_eq!(server.metric("oxphp_workers_spawned_total"), 3 * workers);
        server.wait_for_log_count("OPcache restart scheduled", 1);
    }
}

#[test]
fn a_worker_serves_until_its_successor_has_booted_and_its_stream_is_never_cut() {
    let server = resident(1)
        .env("DRAIN_TIMEOUT_SECONDS", "0")
        .ini("opcache.force_restart_timeout = 3")
        .start();
    let mut events = server.request("/events").spawn();
    let old = events.read_line();
    server.get("/slow").assert_status(200);
    server.get("/reset").assert_status(200);
    wait_until("a successor to start", || {
        assert_eq!(pid(&server).to_string(), old);
        server.site().mark("boot.arrived").is_some()
    });
    assert_eq!(pid(&server).to_string(), old);
    server.site().open_gate("boot");
    server.wait_for_metric(&recycles("scheduled"), 1);

    assert_eq!(server.wait_for_log("holders").fields["holders"], 1);
    assert_eq!(server.get("/cached").text(), "false");
    assert!(!events.is_finished());
    server.site().open_gate("events");
    events.finish().assert_status(200);
    wait_for_fresh_cache(&server, 1);
    let reason = server.site().wait_for_mark(&format!("after-loop-{old}"));
    assert_eq!(reason, "scheduled");
}

#[test]
fn bootstrap_that_resets_the_cache_is_not_recycled_endlessly() {
    let server = resident(1)
        .worker_after("opcache_reset();", "echo getmypid();")
        .start();
    server.wait_for_log("New workers do not get a working OPcache");
    let pids = under_load(&server, "/", |load| load.advance(300));
    assert!(pids.iter().collect::<std::collections::BTreeSet<_>>().len() <= 2);
    assert_eq!(server.metric("oxphp_workers_spawned_total"), 5);
}
