//! Reload and drain with resident workers.

use std::fs;

use test_support::{Endpoint, Signal, Site, wait_until};

use super::{APPLICATION, park, pid, resident, under_load};
use crate::scenes::{deploy_release, end_of, health};

/// Writes a release whose every part says its number, and points `current` at it.
fn deploy(site: &Site, release: usize) {
    let bootstrap = format!(
        "<?php oxphp_worker(function () {{
            echo {release}, (require __DIR__ . '/part.php'), Preloaded::RELEASE;
            readfile($_SERVER['DOCUMENT_ROOT'] . '/version.txt');
        }});"
    );
    let version = ("public/version.txt", release.to_string());
    deploy_release(site, release, [("worker.php", bootstrap), version]);
}

#[test]
fn reload_after_a_moved_symlink_switches_everything_at_once() {
    let builder = resident(2)
        .ini("opcache.validate_timestamps = 0")
        .ini("opcache.preload = current/preload.php")
        .env("ENTRY_FILE", "../worker.php");
    let site = builder.build_site();
    deploy(&site, 0);
    let root = site.dir().join("current/public");
    let server = builder.env("DOCUMENT_ROOT", root).start_on(&site);
    let pages = under_load(&server, "/", |load| {
        for release in 1..=4 {
            deploy(&site, release);
            load.advance(10);
            server.reload();
            server.prototype();
            fs::remove_dir_all(site.dir().join(format!("release-{}", release - 1))).unwrap();
            assert_eq!(server.get("/").text(), release.to_string().repeat(4));
            assert_eq!(server.get("/version.txt").text(), release.to_string());
        }
    });
    for page in pages {
        assert_eq!(page, page[..1].repeat(4), "releases are mixed");
    }
}

#[test]
fn reload_into_a_broken_bootstrap_is_dropped_and_the_next_one_works() {
    let server = resident(1)
        .expect_error("worker.php")
        .expect_error("Reload failed")
        .start();
    let old = pid(&server);
    server.site().write("worker.php", "<?php\n\nfunction (");
    assert!(!server.try_reload());
    assert_eq!(
        server.log().expect("ERROR", "php_line").fields["php_line"],
        3
    );
    assert_eq!(pid(&server), old);
    assert_eq!(health(&server), [200; 4]);
    server.prototype();
    assert_eq!(server.metric("oxphp_workers_spawned_total"), 2);

    server.site().write("worker.php", APPLICATION);
    server.reload();
    assert_ne!(pid(&server), old);
}

#[test]
fn reload_lets_parked_requests_finish_and_then_ends_the_loop() {
    let server = resident(1).start();
    let parked = park(&server, "a");
    let old = parked.pid;
    server.reload();
    assert_ne!(pid(&server), old);
    server.site().open_gate("a");
    assert_eq!(parked.status(), 200);
    let reason = server.site().wait_for_mark(&format!("after-loop-{old}"));
    assert_eq!(reason, "none");
    server.prototype();
    assert_eq!(server.metric("oxphp_worker_recycles_total"), 0);
    assert_eq!(server.metric("oxphp_workers_retired_total"), 0);
}

#[test]
fn drain_ends_the_stream_spares_the_request_and_runs_the_code_after_the_loop() {
    let mut server = resident(1).expect_error("Request cancelled").start();
    let parked = park(&server, "a");
    let pid = parked.pid;
    let mut events = server.request("/events").spawn();
    assert_eq!(events.read_line(), pid.to_string());
    server.signal(Signal::SIGTERM);
    events.finish().assert_status(200);
    assert_eq!(health(&server), [200, 503, 200, 200]);

    server.site().open_gate("a");
    assert_eq!(parked.status(), 200);
    assert_eq!(server.wait_for_exit().code(), Some(0));
    assert!(server.site().mark(&format!("after-loop-{pid}")).is_some());
}

#[test]
fn drain_timeout_cancels_every_parked_request_and_bounds_the_code_after_the_loop() {
    let mut server = resident(1)
        .env("DRAIN_TIMEOUT_SECONDS", "1")
        .expect_error("Request cancelled")
        .start();
    server.site().open_gate("linger");
    let parked = ["a", "b", "c"].map(|gate| (gate, park(&server, gate)));
    server.signal(Signal::SIGTERM);
    for (gate, request) in parked {
        assert_eq!(request.status(), 503);
        assert_eq!(
            end_of(&server, gate)["error"],
            "Request cancelled (shutdown)"
        );
    }
    server.site().wait_for_arrival("never");
    assert_eq!(server.wait_for_exit().code(), Some(0));
}

#[test]
fn shutdown_does_not_wait_for_a_bootstrap() {
    let mut server = resident(1).env("DRAIN_TIMEOUT_SECONDS", "600").start();
    server.get("/slow").assert_status(200);
    server.get("/exit").assert_status(200);
    server.site().wait_for_arrival("boot");
    server.signal(Signal::SIGHUP);
    wait_until("the reload to begin", || server.workers().len() == 2);
    server.signal(Signal::SIGTERM);
    assert_eq!(server.wait_for_exit().code(), Some(0));
}
