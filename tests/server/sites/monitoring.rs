//! The site's name in metrics, logs and probes.

use test_support::{Endpoint, assert_table};

use super::{configured, get, reload_with, site, who};

#[test]
fn metrics_carry_the_site_and_outlast_its_reloads() {
    let server = configured(site("a", "") + &site("b", ""))
        .with_internal()
        .start();
    ["a.test", "a.test", "b.test", "c.test"]
        .iter()
        .for_each(|host| drop(who(&server, host)));
    reload_with(&server, &(site("a", "php_workers = 2") + &site("b", ""))).unwrap();
    let rows = [
        (r#"oxphp_requests_total{site="a"}"#, Some(2.0)),
        (
            r#"oxphp_responses_by_status_total{site="b",status="2xx"}"#,
            Some(1.0),
        ),
        (r#"oxphp_workers_max{site="a"}"#, Some(2.0)),
        (r#"oxphp_reloads_total{result="ok"}"#, Some(1.0)),
        ("oxphp_requests_total", Some(1.0)),
        ("oxphp_workers_current", None),
    ];
    assert_table(rows, |series| server.find_metric(series));
    let page = server.internal().get("/metrics").text();
    assert_eq!(page.matches("# TYPE oxphp_requests_total ").count(), 1);
    assert_eq!(server.internal().get("/health").json()["total_requests"], 4);
    assert_eq!(
        server.internal().get("/__workers?site=b").json()[0]["site"],
        "b"
    );
    server.internal().get("/config?site=c").assert_status(404);
}

#[test]
fn log_lines_carry_the_site() {
    let server = configured(format!(
        "access_log = 'all'\n{}{}",
        site("a", ""),
        site("b", "")
    ))
    .file(
        "warns.php",
        "<?php trigger_error('careful', E_USER_WARNING);",
    )
    .file("dies.php", "<?php posix_kill(getmypid(), 9);")
    .expect_crashes()
    .start();
    get(&server, "b.test", "/warns.php");
    get(&server, "a.test", "/dies.php");
    let rows = [
        ("careful", "b"),
        ("\"path\":\"/warns.php\"", "b"),
        ("Worker process died", "a"),
    ];
    assert_table(rows, |text| server.wait_for_log(text).field("site"));
}

#[test]
fn a_failing_site_leaves_the_server_ready() {
    let failing = site("b", "worker_mode_enabled = true\nentry_file = 'broken.php'");
    let server = configured(site("a", "") + &failing)
        .file("broken.php", "<?php throw new Exception('no database');")
        .expect_error("\"site\":\"b\"")
        .with_internal()
        .start();
    assert_eq!(
        [who(&server, "a.test"), who(&server, "b.test")],
        ["a", "503"]
    );
    let rows = [
        ("/readyz", 200),
        ("/readyz?site=b", 503),
        ("/health", 503),
        ("/health?site=a", 200),
    ];
    assert_table(rows, |target| server.internal().get(target).status);
}
