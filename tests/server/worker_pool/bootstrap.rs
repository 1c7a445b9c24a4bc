//! Bootstraps that fail, dawdle or leave at once.

use std::time::{Duration, Instant};

use test_support::{Endpoint, wait_until};

use super::{APPLICATION, pid, resident};
use crate::scenes::{health, refused};

#[test]
fn failing_bootstrap_gives_503_and_back_off_until_it_is_corrected() {
    for source in [
        "<?php // No loop.",
        "<?php function (",
        "<?php throw new Exception('no database');",
    ] {
        let start = Instant::now();
        let server = resident(1)
            .bootstrap(source)
            .file("logo.txt", "static")
            // OPcache would miss a correction within the same second.
            .ini("opcache.enable = 0")
            .expect_error("worker.php")
            .start();
        assert_eq!(server.wait_for_log("worker.php").level, "ERROR");
        let refusal = server.get("/").assert_status(503);
        refusal.assert_header("retry-after", "5");
        assert_eq!(server.metric(&refused("pool_unavailable")), 1);
        assert_eq!(server.get("/logo.txt").text(), "static");
        assert_eq!(health(&server), [200, 503, 503, 503]);

        wait_until("four attempts", || {
            server.metric("oxphp_workers_spawned_total") >= 4
        });
        assert!(start.elapsed() >= Duration::from_millis(100 + 200 + 400));
        assert_eq!(server.metric("oxphp_worker_recycles_total"), 0);

        server.site().write("worker.php", APPLICATION);
        wait_until("the pool to serve", || health(&server) == [200; 4]);
        pid(&server);
    }
}

#[test]
fn slow_first_bootstrap_gives_503_instead_of_hanging() {
    let server = resident(1)
        .worker_after("wait_at_gate('boot');", "")
        .start();
    server.get("/").assert_status(503);
    assert_eq!(health(&server), [200, 503, 503, 503]);
    server.site().open_gate("boot");
    wait_until("the pool to serve", || health(&server) == [200; 4]);
    server.get("/").assert_status(200);
}

#[test]
fn replacement_that_cannot_boot_gives_503() {
    let server = resident(1)
        .ini("opcache.enable = 0")
        .expect_error("worker.php")
        .start();
    server.site().write("worker.php", "<?php function (");
    server.get("/exit").assert_status(200);
    server.get("/").assert_status(503);
    assert_eq!(health(&server), [200, 503, 503, 503]);
}

#[test]
fn bootstrap_that_schedules_its_own_exit_is_no_tight_loop() {
    let start = Instant::now();
    let server = resident(1)
        .worker_after("OxPHP\\Server\\Worker::current()->scheduleExit();", "")
        .start();
    wait_until("four attempts", || {
        server.metric("oxphp_workers_spawned_total") >= 4
    });
    assert!(start.elapsed() >= Duration::from_millis(100 + 200 + 400));
}

#[test]
fn worker_mode_needs_a_php_entry_and_no_fallback_script() {
    for entry_file in ["", "page.html"] {
        let builder = resident(1)
            .file("page.html", "")
            .env("ENTRY_FILE", entry_file);
        (builder.fail_to_start()).expect("ERROR", "WORKER_MODE_ENABLED needs an ENTRY_FILE");
    }
    let builder = resident(1)
        .file(".oxphpdeny", "*.sql\n> /files/\n")
        .file("files/a.txt", "static");
    let log = (builder.clone().env("PHP_DENY_FALLBACK", "/hello.php")).fail_to_start();
    log.expect("ERROR", "PHP_DENY_FALLBACK");

    let server = builder.start();
    server.get("/dump.sql").assert_status(404);
    let pid = pid(&server).to_string();
    std::fs::remove_file(server.site().root().join("worker.php")).unwrap();
    for target in ["/files/a.txt", "/hello.php", "/missing.css"] {
        assert_eq!(server.get(target).text(), pid, "{target}");
    }
}
