//! The variables, the limits that they set, and the metrics.

use test_support::{Endpoint, Server, json};

use super::{count, pool, script, wait_until_idle};

const FULL: &str = "AsyncException: Failed to dispatch async task (pool full)";

#[test]
fn without_a_pool_every_function_says_so() {
    let code = "foreach ([
        fn () => oxphp_async(fn () => 1), fn () => oxphp_async_await(1), fn () => oxphp_async_await_all([]),
        fn () => oxphp_async_await_race([1]), fn () => oxphp_async_await_any([1]),
    ] as $call) echo attempt($call);";
    let off = "AsyncException: Async pool is disabled. Set ASYNC_WORKERS > 0 to enable.";
    let builder = pool().env("ASYNC_WORKERS", "").file("a.php", script(code));
    for server in builder.classic_and_resident() {
        assert_eq!(server.get("/a.php").text(), off.repeat(5));
        assert!(
            !server
                .internal()
                .get("/metrics")
                .text()
                .contains("oxphp_async")
        );
    }
}

#[test]
fn a_full_queue_and_the_cap_refuse_a_dispatch() {
    let queue = "$ids = [oxphp_async(fn () => wait_at_gate('go'))];
        await_mark('go.arrived');
        array_push($ids, oxphp_async(fn () => 1), oxphp_async(fn () => 2));
        echo attempt(fn () => oxphp_async(fn () => 3));
        open_gate('go');
        oxphp_async_await_all($ids);";
    let cap = "$ids = array_map(gated(...), ['a', 'b', 'c', 'd']);
        echo attempt(fn () => oxphp_async(fn () => 5));
        array_map(open_gate(...), ['a', 'b', 'c', 'd']);
        oxphp_async_await_all($ids);";
    let builder = (pool()
        .file("queue.php", script(queue))
        .file("cap.php", script(cap)))
    .env("ASYNC_QUEUE_CAPACITY", "2")
    .env("ASYNC_MAX_FIBERS", "4");
    for server in builder.classic_and_resident() {
        assert_eq!(
            [
                server.get("/queue.php").text(),
                server.get("/cap.php").text()
            ],
            [FULL; 2]
        );
        assert_eq!(
            (count(&server, "rejected"), count(&server, "dispatched")),
            (2, 7)
        );
    }
}

#[test]
fn metrics_appear_as_they_get_a_meaning_and_leave_those_of_requests_alone() {
    let quiet = "settle(); attempt(fn () => oxphp_async_await(failing('no')));
        attempt(fn () => oxphp_async_await(gated('a'), 0.001));";
    let loud = "run(function () { ob_start(); echo 'twelve bytes'; });";
    let server = (pool().workers(2).env("ASYNC_WORKERS", "2"))
        .file("quiet.php", script(quiet))
        .file("loud.php", script(loud))
        .start();
    let discarded = || server.find_metric("oxphp_async_output_discarded_bytes_total");
    assert_eq!(server.metric("oxphp_async_tasks_in_flight_limit"), 512);
    assert_eq!(
        server.find_metric("oxphp_async_tasks_dispatched_total"),
        None
    );

    server.get("/quiet.php").assert_status(200);
    wait_until_idle(&server);
    let outcomes = [
        "dispatched",
        "completed",
        "failed",
        "cancelled",
        "rejected",
        "stranded",
    ];
    assert_eq!(
        outcomes.map(|outcome| count(&server, outcome)),
        [3, 1, 1, 1, 0, 0]
    );
    assert_eq!(discarded(), None);
    assert_eq!(server.get("/loud.php").text(), "");
    assert_eq!(discarded(), Some(12.0));
    for name in [
        "workers_current",
        "workers_spawned_total",
        "queue_wait_us_count",
    ] {
        assert_eq!(server.metric(&format!("oxphp_{name}")), 2, "{name}");
    }

    let config = server.internal().get("/config").json();
    let keys = ["workers", "queue_capacity", "max_fibers", "in_flight_cap"];
    let shown = keys.map(|key| &config[format!("async_{key}")]);
    assert_eq!(json!(shown), json!([2, 128, 256, 512]));
}

#[test]
fn bad_values_stop_start_up() {
    for (name, value) in [
        ("ASYNC_WORKERS", "many"),
        ("ASYNC_QUEUE_CAPACITY", "-1"),
        ("ASYNC_MAX_FIBERS", "0"),
        ("ASYNC_BOOTSTRAP", "missing.php"),
    ] {
        (Server::builder().env(name, value).fail_to_start()).expect("ERROR", name);
    }
}

#[test]
fn the_bootstrap_runs_once_and_one_that_fails_costs_only_tasks_and_reloads() {
    let builder = (pool().file(
        "../it's \"$mine\".php",
        "<?php $GLOBALS['runs'] = ($GLOBALS['runs'] ?? 0) + 1;",
    ))
    .file(
        "a.php",
        script(
            "echo attempt(fn () => run(fn () => $GLOBALS['runs'] . class_exists('App\\Greeter')));",
        ),
    )
    .env("ASYNC_BOOTSTRAP", "it's \"$mine\".php")
    .expect_error("no good")
    .expect_error("an async process could not start");
    let server = builder.start();
    assert_eq!(
        [server.get("/a.php").text(), server.get("/a.php").text()],
        ["1"; 2]
    );
    (server.site()).write(
        "../it's \"$mine\".php",
        "<?php throw new Exception('no good');",
    );
    assert!(!server.try_reload());
    assert_eq!(server.get("/a.php").text(), "1");

    let broken = builder.start_on(server.site());
    broken
        .get("/a.php")
        .assert_contains("no async process could start");
}

#[test]
fn tasks_need_no_shared_state() {
    let builder = pool().env("SHARED_ENABLED", "false");
    let server = builder
        .file("a.php", script("echo run(fn ($n) => $n + 1, 1);"))
        .start();
    assert_eq!(server.get("/a.php").text(), "2");
}
