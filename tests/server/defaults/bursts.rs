//! Many visitors at once, and reloads among them.

use std::thread::sleep;
use std::time::{Duration, SystemTime};

use test_support::{
    Connection, Endpoint, Load, Server, Site, WordPress, allow_many_connections, repeats,
    wait_until,
};

use crate::scenes::{assert_serves, hold_many, refused};

fn on_defaults() -> test_support::ServerBuilder {
    Server::builder().fixture("pool").with_internal()
}

/// Sends `count` requests before it reads any answer, and checks that all succeed.
#[track_caller]
fn assert_serves_burst(server: &Server, count: usize, target: &str, text: &str) {
    allow_many_connections();
    let mut visitors = Vec::from_iter((0..count).map(|_| server.connect()));
    for visitor in &mut visitors {
        visitor.send_head(&format!("GET {target}"), &[]);
    }
    for mut visitor in visitors {
        visitor
            .read_response()
            .assert_status(200)
            .assert_contains(text);
    }
}

#[track_caller]
fn assert_survives_cold_start_and_reloads(server: &Server, target: &str, text: &str) {
    assert_serves_burst(server, 200, target, text);
    let visitor = || {
        let mut connection = server.connect();
        move |_| {
            _ = connection
                .get(target)
                .assert_status(200)
                .assert_contains(text)
        }
    };
    Load::run(4, visitor, |load| {
        for _ in 0..repeats(10) {
            load.advance(2);
            server.reload();
        }
        load.advance(2);
    });
}

#[test]
fn wordpress_loses_no_request_to_a_cold_start_or_a_reload() {
    let wordpress = WordPress::unpack();
    WordPress::install(&Server::builder().start_on(&wordpress.site));
    let at_home = "UPDATE wordpress.wp_options SET option_value = 'http://localhost' \
        WHERE option_name IN ('home', 'siteurl')";
    wordpress.database.sql(at_home);
    let server = Server::builder().start_on(&wordpress.site);
    assert_survives_cold_start_and_reloads(&server, "/", WordPress::TITLE);
}

fn check_preset(name: &str, site: &Site) {
    let server = Server::builder().env("APP_PRESET", name).start_on(site);
    assert_survives_cold_start_and_reloads(&server, "/lobby", "</html>");
}

/// Laravel 8 writes a compiled view in place, so a request beside the writer can run an empty file.
fn compile_views(site: &Site) {
    let server = Server::builder().env("APP_PRESET", "laravel");
    server.start_on(site).get("/lobby").assert_status(200);
    // One from the same second as its source would be compiled again.
    let later = SystemTime::now() + Duration::from_secs(60);
    for view in std::fs::read_dir(site.dir().join("storage/views")).unwrap() {
        let view = std::fs::File::open(view.unwrap().path()).unwrap();
        view.set_modified(later).unwrap();
    }
}

#[test]
fn laravel_loses_no_request_to_a_cold_start_or_a_reload() {
    let site = Site::builder().app("laravel").build();
    compile_views(&site);
    check_preset("laravel", &site);
}

#[test]
fn symfony_loses_no_request_to_a_cold_start_or_a_reload() {
    check_preset("symfony", &Site::builder().app("symfony").build());
}

#[test]
fn a_hundred_slow_requests_at_once_are_all_served() {
    assert_serves_burst(
        &on_defaults().start(),
        100,
        "/record.php?id=done&ms=200",
        "done",
    );
}

#[test]
fn the_queue_has_room_for_the_largest_pool() {
    let config = on_defaults()
        .env("PHP_WORKERS", "1:8")
        .start()
        .internal()
        .get("/config")
        .json();
    for size in ["queue_capacity", "queue_max_waiting"] {
        assert_eq!(config[size], 8 * 128);
    }
}

#[test]
fn clients_that_leave_bring_the_wait_below_their_patience() {
    const BUDGET: &str = "oxphp_admission_wait_budget_us";
    let server = on_defaults().workers(1).start();
    assert_eq!(server.metric(BUDGET), 30_000_000);
    let impatient = |id| {
        let mut connection = server.connect();
        connection.send_head(&format!("GET /record.php?id={id}&ms=50"), &[]);
        // The client's patience, not a wait for the server.
        sleep(Duration::from_millis(1000 + id as u64 % 100));
    };
    Load::run(
        60,
        || impatient,
        |_| {
            wait_until("the budget to fall", || server.metric(BUDGET) < 1_000_000);
            wait_until("a refusal", || server.metric(&refused("wait_timeout")) > 0);
        },
    );
    server.wait_for_metric(BUDGET, 30_000_000);
}

#[test]
fn a_reload_boots_as_many_workers_as_the_load_needs_before_it_moves_traffic() {
    // One new worker may boot. The others stand at a gate.
    let boot = "if (file_exists(SIGNALS . '/reloading.gate') && !@mkdir(SIGNALS . '/first')) wait_at_gate('boot');";
    let server = (on_defaults().worker_for_scripts(boot))
        .env("PHP_WORKERS", "1:8")
        .env("QUEUE_WAIT_TIMEOUT_MS", "60000")
        .start();
    let busy = hold_many(&server, "busy", 4);
    server.site().open_gate("reloading");
    let reload = std::thread::scope(|scope| {
        let reloading = scope.spawn(|| server.reload());
        server.site().wait_for_arrival("boot");
        server.wait_for_metric("oxphp_workers_current", 5);
        let was_early = reloading.is_finished() || server.log().find("Reload complete").is_some();
        server.site().open_gate("boot");
        was_early
    });
    assert!(!reload, "one worker took over from four");
    assert!(server.metric("oxphp_workers_current") >= 8);
    busy.into_iter().for_each(|held| _ = held.release());
}

#[test]
fn the_longest_idle_connection_makes_room_for_a_new_one() {
    let server = on_defaults().env("MAX_CONNECTIONS", "20").start();
    let visit = |_| {
        let mut connection = server.connect();
        connection.get("/hello.php").assert_status(200);
        connection
    };
    let idle = Vec::from_iter((0..20).map(visit));
    assert_serves(&server);
    let still_open = Vec::from_iter(idle.iter().map(Connection::is_open_at_server));
    assert!(
        !still_open[0] && still_open[10..] == [true; 10],
        "{still_open:?}"
    );
}

#[test]
fn a_burst_is_served_though_idle_connections_hold_every_place() {
    allow_many_connections();
    let server = on_defaults().file("a.txt", "static").start();
    let visit = |_| {
        let mut connection = server.connect();
        connection.get("/a.txt").assert_status(200);
        connection
    };
    let _idle = Vec::from_iter((0..10_000).map(visit));
    assert_serves_burst(&server, 600, "/a.txt", "static");
}
