//! The routes and the metrics.

use test_support::{Endpoint, Process, Server, Signal, Value, assert_table, json};

use super::{builder, script};

/// Makes one entry of each type, and stays at a gate with the mutex locked.
const SCENE: &str = "
    $all = ['Counter' => new Counter(6), 'Flag' => new Flag(true), 'Once' => new Once(),
        'Atomic' => new Atomic(-3), 'Map' => new Map(4), 'Mutex' => new Mutex(['é' => 1.0, 5 => null]),
        'Channel' => new Channel(2), 'Pool' => new Pool(fn () => new \\stdClass(), maxSize: 2)];
    extract($all);
    $Counter->add();
    $Once->trySet([['aééé', true], $Counter, 'unseen']);
    $Map->set('a long key', $Once);
    $Channel->sendMany([1, 2, 3], 1);
    $held = [$Pool->acquire(), $Pool->acquire(), $Pool->tryAcquire()];
    throws(OperationTimeoutException::class, fn () => $Pool->acquireTimeout(1));
    $held[0]->release();
    mark('ids', json_encode(array_map(fn ($it) => $it->id(), $all)));
    $Mutex->withLock(fn () => wait_at_gate('go'));";

fn with_scene(test: impl Fn(&Server, &Value)) {
    let server = (builder().workers(1).file("scene.php", script(SCENE)))
        .env("SHARED_PREVIEW_STRING_LIMIT", "4")
        .env("SHARED_PREVIEW_ARRAY_LIMIT", "2")
        .start();
    let scene = server.request("/scene.php").spawn();
    let worker = Process::with_pid(server.site().wait_for_arrival("go"));
    // Nothing that the supervisor shows needs a worker's help.
    worker.signal(Signal::SIGSTOP);
    test(
        &server,
        &serde_json::from_str(&server.site().wait_for_mark("ids")).unwrap(),
    );
    worker.signal(Signal::SIGCONT);
    server.site().open_gate("go");
    scene.finish().assert_status(200);
    server.wait_for_metric("oxphp_shared_total_bytes", 0);
    assert_eq!(
        server.metric(r#"oxphp_shared_operations_total{type="Pool"}"#),
        4
    );
}

#[test]
fn the_routes_describe_every_type() {
    with_scene(|server, ids| {
        let fetch = |target: &str| {
            server
                .internal()
                .connect()
                .get(&format!("/__ox_shared/{target}"))
        };
        let get = |target: &str| {
            let response = fetch(target).assert_status(200);
            response
                .assert_header("content-type", "application/json; charset=utf-8")
                .json()
        };
        let of = |route: &str, kind: &str| get(&format!("{route}id={}", ids[kind]));
        let once = format!(r#"[["aé…", true], #{}, …]"#, ids["Counter"]);
        let age = of("entry?", "Mutex")["type_specific"]["last_acquire_ms"].is_u64();
        assert!(age);
        assert_table(
            [
                ("Counter", json!({"value": 7})),
                ("Atomic", json!({"value": -3})),
                ("Flag", json!({"value": true})),
                ("Once", json!({"status": "ready", "preview": once})),
                (
                    "Mutex",
                    json!({"corrupted": false, "waiters": 0, "held_by_thread": 0}),
                ),
                (
                    "Channel",
                    json!({"capacity": 2, "count": 2, "closed": false, "senders_blocked": 0, "receivers_blocked": 0}),
                ),
                (
                    "Map",
                    json!({"key_count": 1, "max_entries": 4, "saturation": 0.25, "sample_keys": ["a lo…"]}),
                ),
                (
                    "Pool",
                    json!({"max_size": 2, "count": 2, "in_use": 1, "idle": 1, "waiting": 0, "idle_by_thread": {"0": 1}, "rebalance_strategy": "on_demand"}),
                ),
            ],
            |kind| {
                let mut details = of("entry?", kind)["type_specific"].take();
                details.as_object_mut().unwrap().remove("last_acquire_ms");
                details
            },
        );
        assert_eq!(
            of("preview?", "Mutex")["preview"],
            r#"["é" => 1.0, 5 => null]"#
        );
        assert_eq!(
            of("preview?", "Counter"),
            json!({"id": ids["Counter"], "type": "Counter", "preview": "7"})
        );

        let summary = get("summary");
        assert_eq!(summary["total_entries"], 8);
        assert_eq!(
            summary["by_type"]["Counter"],
            json!({"count": 1, "bytes": 200, "ops": 1})
        );
        assert_eq!(
            summary["limits"],
            json!({"max_entries": 100_000, "max_bytes": 1 << 30})
        );
        assert_eq!(summary["saturation"]["entries"], 8e-5);
        assert_eq!(summary["diagnostics"]["cycle_detect_depth"], 16);
        assert_eq!(
            get("types")["types"][3],
            json!({"tag": 13, "name": "Atomic", "php_class": r"OxPHP\Shared\Atomic"})
        );

        let page = get("entries?limit=5");
        assert_eq!(
            (&page["total_matching"], &page["items"][0]["refcount"]),
            (&json!(8), &json!(2))
        );
        let rest = get(&format!("entries?cursor={}", page["next_cursor"]));
        assert_eq!(
            (
                rest["items"].as_array().unwrap().len(),
                &rest["next_cursor"]
            ),
            (3, &Value::Null)
        );

        let graph = of("graph?", "Map");
        let edges = json!([
            {"from": ids["Map"], "to": ids["Once"], "key": "a lo…"},
            {"from": ids["Once"], "to": ids["Counter"], "key": null},
        ]);
        assert_eq!(
            (&graph["edges"], &graph["truncated"]),
            (&edges, &json!(false))
        );
        for bound in ["graph?depth=1&", "graph?edges=1&"] {
            let graph = of(bound, "Map");
            assert_eq!(
                (
                    graph["nodes"].as_array().unwrap().len(),
                    &graph["truncated"]
                ),
                (2, &json!(true))
            );
        }
        let statuses = [
            ("entry", 400),
            ("entry?id=x", 400),
            ("graph?id=1", 404),
            ("other", 404),
        ];
        assert_table(statuses, |target| fetch(target).status);
    });
}

#[test]
fn the_metrics_cover_the_server_and_each_container() {
    with_scene(|server, ids| {
        let rows = [
            (r#"objects_total{type="Map"}"#, 1.0),
            (r#"bytes{type="Flag"}"#, 200.0),
            (r#"operations_total{type="Pool"}"#, 4.0),
            (r#"capacity_saturation{kind="entries"}"#, 8e-5),
            ("channel_count{Channel}", 2.0),
            ("channel_senders_blocked{Channel}", 0.0),
            ("channel_receivers_blocked{Channel}", 0.0),
            ("channel_items_sent_total{Channel}", 2.0),
            ("channel_items_dropped_total{Channel}", 1.0),
            ("map_entries{Map}", 1.0),
            ("map_max_entries{Map}", 4.0),
            ("map_saturation{Map}", 0.25),
            ("pool_count{Pool}", 2.0),
            ("pool_in_use{Pool}", 1.0),
            ("pool_idle{Pool}", 1.0),
            ("pool_waiting{Pool}", 0.0),
            (r#"pool_acquire_total{Pool,result="ok"}"#, 2.0),
            (r#"pool_acquire_total{Pool,result="saturated"}"#, 1.0),
            (r#"pool_acquire_total{Pool,result="timeout"}"#, 1.0),
            (r#"pool_evicted_total{Pool,reason="idle_timeout"}"#, 0.0),
            (r#"pool_wait_seconds_bucket{Pool,le="+Inf"}"#, 3.0),
        ];
        assert_table(
            rows.map(|(series, value)| (series, Some(value))),
            |series| {
                let label = |series: String, kind: &str| {
                    let label = format!("{{{}_id=\"{}\"", kind.to_lowercase(), ids[kind]);
                    series.replace(&format!("{{{kind}"), &label)
                };
                let series = ["Channel", "Map", "Pool"]
                    .into_iter()
                    .fold(series.to_string(), label);
                server.find_metric(&format!("oxphp_shared_{series}"))
            },
        );
    });
}
