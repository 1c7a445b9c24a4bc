//! A minimum of 0 workers.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use test_support::{Endpoint, Load, Server, Signal, wait_until};

use super::{configured, get, prototypes, send, site, visits, who};

const SLEEPS_AT_ONCE: &str = "php_workers = '0:2'\nphp_workers_idle_seconds = 0";

#[track_caller]
fn wait_for_sleep(server: &Server) {
    wait_until("the site to hold no process", || {
        prototypes(server).is_empty()
    });
}

#[test]
fn an_idle_site_holds_no_process_and_its_next_request_starts_it() {
    let builder = configured(site(
        "a",
        "php_workers = '0:2'\nphp_workers_idle_seconds = 1",
    ));
    let server = builder.file("a.txt", "static").with_internal().start();
    wait_for_sleep(&server);
    assert_eq!(get(&server, "a.test", "/a.txt").text(), "static");
    assert_eq!(prototypes(&server), []);
    server.internal().get("/health").assert_status(200);
    assert_eq!(server.metric(r#"oxphp_workers_min{site="a"}"#), 0);
    for _ in 0..2 {
        assert_eq!(visits(&server, "a.test"), 1);
        wait_for_sleep(&server);
    }
}

#[test]
fn a_site_stays_awake_for_its_idle_time_and_for_a_running_request() {
    let server = configured(site("a", "php_workers = '0:2'") + &site("b", SLEEPS_AT_ONCE)).start();
    let mut connection = server.connect();
    send(&mut connection, "b.test", "/waits.php");
    server.site().wait_for_arrival("go");
    assert_eq!(
        [visits(&server, "a.test"), visits(&server, "a.test")],
        [1, 2]
    );
    server.site().open_gate("go");
    assert_eq!(connection.read_response().text(), "b");
    wait_until("one site to sleep", || prototypes(&server).len() == 1);
    assert_eq!(visits(&server, "a.test"), 3);
}

#[test]
fn no_request_is_lost_while_a_site_falls_asleep() {
    let server = configured(site("a", SLEEPS_AT_ONCE)).start();
    let wake_ups = AtomicUsize::new(0);
    let client = || {
        |turn: usize| {
            // Not a wait: it spreads the arrivals over every step of falling asleep. The pauses
            // grow, since on a slow machine short ones never leave the site idle.
            std::thread::sleep(Duration::from_millis((turn % 23 * (1 + turn / 50)) as u64));
            wake_ups.fetch_add((visits(&server, "a.test") == 1).into(), Relaxed);
        }
    };
    Load::run(2, client, |load| {
        load.advance(100);
        wait_until("the site to have slept", || wake_ups.load(Relaxed) > 2);
    });
}

#[test]
fn a_resident_worker_runs_the_code_after_its_loop_and_a_failed_wake_up_is_tried_again() {
    const BOOTSTRAP: &str = "<?php require_once 'helpers.php';
        oxphp_worker(function () { echo oxphp_async_await(oxphp_async(fn () => 'awake')); });
        mark('after');";
    let resident = "worker_mode_enabled = true\nentry_file = 'boot.php'\nasync_workers = 1";
    let server = configured(site("a", &format!("{SLEEPS_AT_ONCE}\n{resident}")))
        .file("boot.php", BOOTSTRAP)
        .ini("opcache.file_update_protection = 0")
        .expect_error("\"site\":\"a\"")
        .start();
    server.site().wait_for_mark("after");
    wait_for_sleep(&server);
    server
        .site()
        .write("boot.php", "<?php throw new Exception('no database');");
    assert_eq!(who(&server, "a.test"), "503");
    wait_for_sleep(&server);
    server.site().write("boot.php", BOOTSTRAP);
    assert_eq!(who(&server, "a.test"), "awake");
}

#[test]
fn a_sleeping_site_wakes_to_learn_a_scripts_upload_limit() {
    let server = configured(site("a", SLEEPS_AT_ONCE))
        .file("up/.user.ini", "post_max_size = 40M")
        .file(
            "up/size.php",
            "<?php echo strlen(file_get_contents('php://input'));",
        )
        .start();
    wait_for_sleep(&server);
    let request = server.request("/up/size.php").header("Host: a.test");
    let request = request.header("Content-Type: application/octet-stream");
    assert_eq!(request.body(vec![0; 30_000_000]).send().text(), "30000000");
}

#[test]
fn an_idle_site_recovers_from_the_death_of_its_prototype_without_a_request() {
    let builder = configured(site("a", "php_workers = '0:2'")).with_internal();
    let server = builder.expect_error("prototype process died").start();
    wait_for_sleep(&server);
    assert_eq!(who(&server, "a.test"), "a");
    (prototypes(&server).into_iter()).for_each(|it| it.signal(Signal::SIGKILL));
    server.wait_for_log("prototype process died");
    wait_until("the site to be ready", || {
        server.internal().get("/readyz").status == 200
    });
}
