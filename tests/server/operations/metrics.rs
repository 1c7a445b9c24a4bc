//! What `/metrics` counts. Admission, scaling and reloads check their own series.

use test_support::{Endpoint, Server, Signal, wait_until};

use crate::scenes::{assert_serves, cancelled, hold, pool, running};

#[track_caller]
fn wait_for_all(server: &Server, expected: &[(&str, u64)]) {
    for (series, value) in expected {
        server.wait_for_metric(&format!("oxphp_{series}"), *value);
    }
}

#[test]
fn page_is_in_the_text_format_with_the_documented_buckets() {
    let server = pool(1).start();
    assert_serves(&server);
    wait_for_all(
        &server,
        &[("request_duration_us_count", 1), ("queue_wait_us_count", 1)],
    );
    let page = (server.internal().get("/metrics"))
        .assert_header("content-type", "text/plain; version=0.0.4; charset=utf-8")
        .text();
    for sample in page.lines().filter(|line| line.starts_with("oxphp_")) {
        let name = sample.split(['{', ' ']).next().unwrap();
        let suffixes = ["_bucket", "_sum", "_count"];
        let family = suffixes.iter().find_map(|suffix| name.strip_suffix(suffix));
        for comment in ["HELP", "TYPE"] {
            let start = format!("# {comment} {} ", family.unwrap_or(name));
            assert!(page.contains(&start), "no `{start}`");
        }
    }
    for (name, bounds) in [
        (
            "request_duration_us",
            "100 500 1000 2500 5000 10000 25000 50000 100000 250000 500000 1000000 +Inf",
        ),
        (
            "queue_wait_us",
            "50 100 250 500 1000 2500 5000 10000 50000 100000 250000 500000 1000000 +Inf",
        ),
    ] {
        let start = format!("oxphp_{name}_bucket{{le=\"");
        let (found, counts): (Vec<_>, Vec<_>) = (page.lines())
            .filter_map(|line| line.strip_prefix(&start)?.split_once("\"} "))
            .unzip();
        assert_eq!(found.join(" "), bounds);
        assert!(
            counts.is_sorted() && counts.last() == Some(&"1"),
            "{counts:?}"
        );
    }
    for absent in [
        "oxphp_pool_stalled",
        "oxphp_worker_mode_enabled",
        "method=\"PUT\"",
        "status=\"5xx\"",
    ] {
        assert!(!page.contains(absent), "{absent}");
    }
    for reason in ["client_abort", "timeout", "shutdown"] {
        assert_eq!(server.metric(&cancelled(reason)), 0);
    }
}

#[test]
fn traffic_is_counted_by_method_status_and_size() {
    let server = pool(1).start();
    let responses = [
        server.get("/hello.php"),
        server.request("/hello.php").body("1234567").send(),
        server.request("/hello.php").method("PURGE").send(),
        server.get("/missing.txt"),
    ];
    let sent = responses
        .iter()
        .map(|response| response.body.len() as u64)
        .sum();
    wait_for_all(
        &server,
        &[
            ("requests_total", 4),
            (r#"requests_by_method_total{method="GET"}"#, 2),
            (r#"requests_by_method_total{method="POST"}"#, 1),
            (r#"requests_by_method_total{method="OTHER"}"#, 1),
            (r#"responses_by_status_total{status="2xx"}"#, 3),
            (r#"responses_by_status_total{status="4xx"}"#, 1),
            ("request_bytes_total", 7),
            ("response_bytes_total", sent),
            ("request_duration_us_count", 4),
            ("queue_wait_us_count", 3),
            ("active_connections", 0),
            ("pending_requests", 0),
        ],
    );
}

#[test]
fn denials_cache_compression_and_rate_limit_are_counted() {
    let server = running("echo str_repeat('x', 5000);")
        .file("logo.png", "static")
        .file(".oxphpdeny", "private")
        .env("PHP_DENY_PATHS", "uploads/**")
        .env("RATE_LIMIT", "6")
        .env("RATE_WINDOW_SECONDS", "3600")
        .start();
    for path in [
        "/logo.png",
        "/logo.png",
        "/logo.png",
        "/private",
        "/uploads/a.php",
    ] {
        server.get(path);
    }
    let packed = server
        .request("/test.php")
        .header("Accept-Encoding: gzip")
        .send();
    server.get("/hello.php").assert_status(429);
    wait_for_all(
        &server,
        &[
            ("static_cache_misses_total", 1),
            ("static_cache_hits_total", 2),
            ("path_deny_total", 1),
            ("php_deny_total", 1),
            ("compressed_responses_total", 1),
            (
                "compression_bytes_saved_total",
                5000 - packed.body.len() as u64,
            ),
            ("rate_limited_total", 1),
        ],
    );
}

#[test]
fn pool_gauges_follow_the_workers_and_counters_survive_a_crash() {
    let server = running("set_time_limit(1); while (true);")
        .workers(2)
        .expect_crashes()
        .expect_error("Maximum execution time")
        .start();
    let busy = hold(&server, "busy");
    wait_for_all(
        &server,
        &[
            ("workers_current", 2),
            ("busy_workers", 1),
            ("workers_idle", 1),
        ],
    );
    server.get("/test.php").assert_status(504);
    wait_until("the age of the held request to show", || {
        let age = |id| {
            server.find_metric(&format!(
                "oxphp_worker_request_age_seconds{{worker_id=\"{id}\"}}"
            ))
        };
        age(0) >= Some(1.0) || age(1) >= Some(1.0)
    });

    busy.worker.signal(Signal::SIGKILL);
    busy.response.finish().assert_status(500);
    wait_for_all(
        &server,
        &[
            ("workers_spawned_total", 3),
            ("workers_idle", 2),
            ("busy_workers", 0),
            ("dropped_requests_total", 1),
            ("queue_wait_us_count", 2),
        ],
    );
    assert_eq!(server.metric(&cancelled("timeout")), 1);
}

#[test]
fn stub_executor_has_no_queue_gauges() {
    let server = pool(1).env("EXECUTOR", "stub").start();
    server.get("/hello.php").assert_status(200);
    server.wait_for_metric("oxphp_requests_total", 1);
    for gauge in [
        "queue_depth",
        "queue_capacity",
        "admission_slots_available",
        "admission_wait_budget_us",
    ] {
        assert_eq!(
            server.find_metric(&format!("oxphp_{gauge}")),
            None,
            "{gauge}"
        );
    }
}
