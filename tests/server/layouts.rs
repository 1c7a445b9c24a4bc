//! A PHP whose private structures are not as this build knows them.

use test_support::{Endpoint, Server, ServerBuilder, Site};

use crate::twins::small_site;

fn classic() -> ServerBuilder {
    (Server::builder().fixture("layouts")).file("index.php", "<?php echo 'served';")
}

fn changed_site() -> Site {
    let site = classic().worker("").build_site();
    site.add_extension("changed");
    site
}

#[test]
fn a_changed_structure_leaves_only_classic_mode() {
    let (site, classic) = (changed_site(), classic().env("CHANGE", "size"));
    for builder in [
        classic.clone().worker(""),
        classic.clone().worker("").snapshot(),
        classic.clone().env("ASYNC_WORKERS", "1"),
    ] {
        let log = builder.fail_to_start_on(&site);
        let error = log.expect("ERROR", "the session extension");
        assert!(error.contains("build again"));
    }
    let server = classic.start_on(&site);
    assert_eq!(server.get("/").text(), "served");
    server.log().expect("WARN", "build again");
}

#[test]
fn each_kind_of_change_is_noticed_and_named() {
    let site = changed_site();
    let rows = [
        (
            "order",
            "the pgsql extension (pgsql.auto_reset_persistent has moved)",
        ),
        ("pointer", "the pgsql extension (a pointer has moved)"),
        ("error", "the intl extension (its last error has moved)"),
        ("queue", "the openssl extension (a pointer has moved)"),
        ("object", "the class Socket (64 bytes, not 32)"),
        ("release", "the redis extension (version 99.0.0"),
        ("settings", "OPcache (its settings have moved)"),
    ];
    for (change, message) in rows {
        let log = (classic().worker("").env("CHANGE", change)).fail_to_start_on(&site);
        log.expect("ERROR", message);
    }
}

#[test]
fn a_disabled_class_is_no_change() {
    let builder = classic()
        .worker("echo 'served';")
        .ini("disable_classes = \"Socket, redis\"");
    assert_eq!(builder.start().get("/").text(), "served");
}

#[test]
fn nothing_stays_in_memory_without_the_clock_of_opcache() {
    let preset_site = small_site("").fixture("layouts").build();
    preset_site.add_extension("changed");
    for (builder, site) in [
        (classic().worker(""), changed_site()),
        (Server::builder().env("APP_PRESET", "laravel"), preset_site),
    ] {
        let builder = builder.env("CHANGE", "clock").expect_crashes();
        let server = builder.expect_error("its clock has moved").start_on(&site);
        server.wait_for_log("changed files would go unnoticed");
        server.get("/").assert_status(503);
    }
}
