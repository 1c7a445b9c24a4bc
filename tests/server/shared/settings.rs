//! The `SHARED_*` variables.

use test_support::{Endpoint, json, run};

use super::{builder, script};

#[test]
fn each_limit_refuses_and_changes_nothing() {
    let limits = r#"$map = new Map();
        $map->set('k', $most = str_repeat('x', 995));
        $bytes = Registry::memoryUsage();
        throws(ValueTooLargeException::class, fn () => $map->set('k', "$most!"), '1000');
        throws(ValueTooLargeException::class, fn () => new Mutex("$most!"));
        $map->set(1, $most);
        throws(CapacityException::class, fn () => $map->set(2, $most), 'SHARED_MAX_BYTES');
        throws(CapacityException::class, fn () => new Mutex($most), 'SHARED_MAX_BYTES');
        $map->set(1, strtoupper($most));
        same([$map->remove(1), $map->count(), Registry::count(), Registry::memoryUsage()], [true, 1, 1, $bytes]);

        throws(CapacityException::class, fn () => new Channel(2), 'SHARED_MAX_CHANNEL_BYTES');
        $kept = [new Channel(1), new Flag(), new Flag()];
        throws(CapacityException::class, fn () => new Counter(), 'SHARED_MAX_ENTRIES');
        $map->set('k', array_slice($kept, 1));
        throws(CycleException::class, fn () => $kept[0]->send($map), 'bounds exceeded');
        echo 'passed';"#;
    let builder = (builder().file("limits.php", script(limits)))
        .ini("display_errors=1")
        .env("SHARED_MAX_VALUE_SIZE", "1000")
        .env("SHARED_MAX_BYTES", "3000")
        .env("SHARED_MAX_ENTRIES", "4")
        .env("SHARED_MAX_CHANNEL_BYTES", "1")
        .env("SHARED_CYCLE_DETECT_EDGES", "1");
    let server = builder.start();
    assert_eq!(server.get("/limits.php").text(), "passed");
    assert_eq!(
        server.internal().get("/config").json()["plugins"]["ox_shared"],
        json!({"enabled": true, "max_entries": 4, "max_bytes": 3000})
    );
    let (site, builder) = (server.site(), builder.arg("run"));
    assert_eq!(
        run(builder.command(site).arg(site.root().join("limits.php"))),
        "passed"
    );
}

#[test]
fn with_shared_state_off_only_the_reserved_interface_is_left() {
    let look = "reply([interface_exists(Shareable::class), class_exists(Map::class), \
                class_exists(SharedException::class)]);";
    let server = (builder().env("SHARED_ENABLED", "false"))
        .file("look.php", script(look))
        .file(
            "own.php",
            r"<?php class Foo implements OxPHP\Shared\Shareable {}",
        )
        .expect_error("Class Foo")
        .start();
    assert_eq!(server.get("/look.php").json(), json!([true, false, false]));
    server.get("/own.php").assert_status(500);
    let error = server.wait_for_log("Class Foo").field("message");
    let expected = r"Class Foo cannot implement interface OxPHP\Shared\Shareable, it is reserved for the OxPHP\Shared types";
    assert!(error.contains(expected), "{error}");
    let internal = server.internal();
    internal.get("/__ox_shared/summary").assert_status(404);
    assert!(!internal.get("/metrics").text().contains("oxphp_shared_"));
    assert_eq!(
        internal.get("/config").json()["plugins"]["ox_shared"],
        json!({"enabled": false})
    );
}

#[test]
fn metrics_routes_and_previews_can_each_be_turned_off() {
    let fill = "$map = Registry::map('m', fn () => new Map()); \
                $map->set('secret', $once = new Once()); $once->trySet('secret'); \
                reply([$map->id(), $once->id()]);";
    let builder = builder().file("fill.php", script(fill));
    let server = (builder.clone().env("SHARED_METRICS_ENABLED", "false"))
        .env("SHARED_INTROSPECTION_PREVIEW_ENABLED", "false")
        .env("SHARED_LOCK_DIAGNOSTICS", "loud")
        .start();
    server.log().expect("WARN", "SHARED_LOCK_DIAGNOSTICS");
    let (ids, internal) = (server.get("/fill.php").json(), server.internal());
    assert!(!internal.get("/metrics").text().contains("oxphp_shared_"));
    for id in ids.as_array().unwrap() {
        let get = |route| internal.get(&format!("/__ox_shared/{route}?id={id}"));
        assert_eq!(get("entry").json()["ops"], 0);
        for (route, status) in [("entry", 200), ("graph", 200), ("preview", 403)] {
            assert!(!get(route).assert_status(status).text().contains("secret"));
        }
    }

    let server = builder.env("SHARED_INTROSPECTION_ENABLED", "false").start();
    server
        .internal()
        .get("/__ox_shared/types")
        .assert_status(404);
    assert_eq!(server.metric("oxphp_shared_total_bytes"), 0);
}
