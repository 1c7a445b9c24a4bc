//! The dashboard and the alert rules in `docs/monitoring/`, on a real Prometheus.

use std::fs::{self, File};
use std::process::Command;

use test_support::{
    Collector, Endpoint, Otlp, Prometheus, Redis, Server, ServerBuilder, Signal, Value, free_addr,
    program, run, wait_until,
};

use super::{shipped, shipped_path};

const RULES: &str = "docs/monitoring/alerts.yaml";

/// Each entry has series of its own.
const USES_SHARED_STATE: &str = r"<?php namespace OxPHP\Shared;
    Registry::map('map', fn () => new Map());
    Registry::channel('channel', fn () => new Channel(1));
    Registry::pool('pool', fn () => new Pool(fn () => new \stdClass()));";

/// In worker mode, which has every metric.
fn monitored() -> ServerBuilder {
    Server::builder()
        .worker_for_scripts("")
        .with_internal()
        .env("PAGE_CACHE", "on")
        .file("hi.php", USES_SHARED_STATE)
        .file("style.css", "body {}")
        .file(".hidden", "")
        .file(
            "slow.php",
            "<?php require_once 'helpers.php'; set_time_limit(0); wait_at_gate('go');",
        )
}

fn scrape(server: &Server) -> Prometheus {
    Prometheus::start(server.internal().addr(), &shipped_path(RULES))
}

fn send_traffic(server: &Server) {
    let mut connection = server.connect();
    for (target, status) in [("/hi.php", 200), ("/style.css", 200), ("/.hidden", 404)].repeat(20) {
        connection.get(target).assert_status(status);
    }
}

/// The value of every `key` in a document, at any depth.
fn all(key: &str, document: &Value) -> Vec<String> {
    let own = document[key].as_str().map(str::to_owned);
    let children = (document.as_array().into_iter().flatten())
        .chain(document.as_object().into_iter().flat_map(|o| o.values()));
    (own.into_iter())
        .chain(children.flat_map(|child| all(key, child)))
        .collect()
}

/// The queries of the panels and of the variables, as Grafana would send them.
fn dashboard_queries() -> Vec<String> {
    let json = shipped("docs/monitoring/grafana-dashboard.json");
    let dashboard: Value = serde_json::from_str(&json).unwrap();
    let variables = all("query", &dashboard).into_iter().filter_map(|query| {
        let arguments = query.strip_prefix("label_values(")?.strip_suffix(')')?;
        let (series, label) = arguments.rsplit_once(',').unwrap();
        Some(format!("count by ({label}) ({series})"))
    });
    (all("expr", &dashboard).into_iter().chain(variables))
        .map(|query| {
            (query.replace("$__rate_interval", "1m"))
                .replace("$job", "kubernetes-pods")
                .replace("$instance", ".+")
                .replace("$site", ".*")
        })
        .collect()
}

/// Each `name` or `name{labels}` in a query that selects one of our metrics.
fn selectors(query: &str) -> impl Iterator<Item = &str> {
    query.match_indices("oxphp_").map(|(start, _)| {
        let rest = &query[start..];
        let mut end = (rest.find(|c: char| !c.is_alphanumeric() && c != '_')).unwrap_or(rest.len());
        if rest[end..].starts_with('{') {
            end = rest.find('}').unwrap() + 1;
        }
        &rest[..end]
    })
}

fn alert(name: &str) -> String {
    format!("ALERTS{{alertname='Oxphp{name}'}}")
}

/// Repeats `provoke` until the query gives a number.
#[track_caller]
fn wait_for_data(prometheus: &Prometheus, query: &str, provoke: impl Fn()) {
    wait_until(&format!("data from {query}"), || {
        let series = prometheus.query(query);
        let has_data = series.iter().any(|series| series["value"][1] != "NaN");
        if !has_data {
            provoke();
        }
        has_data
    });
}

#[test]
fn promtool_accepts_the_rules() {
    let report = run(Command::new(program("promtool"))
        .args(["check", "rules", "--lint-fatal"])
        .arg(shipped_path(RULES)));
    assert!(report.contains("SUCCESS"), "{report}");
}

#[test]
fn promtool_objects_to_nothing_in_the_metrics_but_established_names() {
    const ONLY_LINT: i32 = 3;
    let server = monitored().start();
    send_traffic(&server);
    let metrics = server.internal().get("/metrics");
    let metrics = metrics.assert_contains("oxphp_requests_total").body;
    let output = Command::new(program("promtool"))
        .args(["check", "metrics"])
        .stdin(File::open(server.site().write("../metrics", metrics)).unwrap())
        .output()
        .unwrap();
    // These names are a stable interface, though Prometheus prefers seconds and reserves `_count`.
    let report = String::from_utf8_lossy(&output.stderr);
    let accepted = |line: &str| {
        line.ends_with("_us metric names should not contain abbreviated units")
            || line.starts_with("oxphp_worker_requests_count ")
            || ["objects_total ", "channel_count ", "pool_count "]
                .iter()
                .any(|name| line.starts_with(&format!("oxphp_shared_{name}")))
    };
    assert!(report.lines().all(accepted), "{report}");
    assert_eq!(output.status.code(), Some(ONLY_LINT));
}

#[test]
fn under_healthy_load_every_panel_has_data_and_no_alert_is_raised() {
    // Enough workers that a scrape cannot find them all busy. Only snapshot mode has every metric.
    let collector = Collector::start(Otlp::Grpc);
    let profiles = test_support::profiler::runs_directory();
    let redis = Redis::start();
    let server = monitored()
        .env("CLUSTER_REDIS_URL", redis.url())
        .exporting_to(&collector)
        .env("PROFILER_ENABLED", "true")
        .env("PROFILER_OUTPUT_DIR", profiles.path())
        .env("WORKER_SNAPSHOT", "true")
        .env("ASYNC_WORKERS", "1")
        .file("task.php", "<?php oxphp_async(fn () => print 'unseen');")
        .workers(3)
        .start();
    server.wait_for_metric("oxphp_cluster_connected", 1);
    server.get("/task.php").assert_status(200);
    let slow = server.request("/slow.php").spawn();
    server.site().wait_for_arrival("go");
    let prometheus = scrape(&server);

    let queries = dashboard_queries();
    assert!(!queries.is_empty());
    for query in queries {
        wait_for_data(&prometheus, &query, || send_traffic(&server));
    }
    // A scrape has only its interval of half a second, which a loaded machine can miss.
    let down = alert("Down");
    let others = prometheus.query(&format!("ALERTS unless {down}"));
    assert_eq!(others, [] as [Value; 0]);
    wait_until("a scrape to succeed", || prometheus.query(&down).is_empty());
    server.site().open_gate("go");
    slow.finish().assert_status(200);
}

#[test]
fn faults_raise_their_alerts() {
    let server = monitored()
        .workers(1)
        .env("QUEUE_WAIT_TIMEOUT_MS", "1000")
        .env("CLUSTER_REDIS_URL", format!("redis://{}", free_addr()))
        .expect_crashes()
        .expect_error("worker.php")
        .start();
    let mut slow = server.connect();
    wait_until("the worker to start", || {
        server.internal().get("/readyz").status == 200
    });
    slow.send_head("GET /slow.php", &[]);
    server.site().wait_for_arrival("go");
    let prometheus = scrape(&server);

    for name in ["Shedding", "ServerErrors", "PoolBlocked", "PoolSaturated"] {
        wait_for_data(&prometheus, &alert(name), || {
            server.get("/").assert_status(529);
        });
    }

    // A rule that names a wrong metric or label is valid, and silent for ever.
    let rules = all("expr", &serde_norway::from_str(&shipped(RULES)).unwrap());
    assert!(!rules.is_empty());
    for rule in rules {
        prometheus.query(&rule);
        // `https::trouble` raises the alert about certificates.
        let is_here = |it: &&str| !it.starts_with("up{") && !it.starts_with("oxphp_certificate_");
        for selector in selectors(&rule).filter(is_here) {
            assert!(!prometheus.query(selector).is_empty(), "no {selector}");
        }
    }

    server.workers()[0].signal(Signal::SIGKILL);
    slow.read_response().assert_status(500);
    // The replacement must not be half-way through its boot when the file goes.
    server.wait_for_metric("oxphp_workers_current", 1);
    fs::remove_file(server.site().root().join("worker.php")).unwrap();
    server.signal(Signal::SIGHUP);
    for name in ["WorkersCrashing", "ReloadFailed", "ClusterUnreachable"] {
        wait_for_data(&prometheus, &alert(name), || {});
    }

    drop(server);
    wait_for_data(&prometheus, &alert("Down"), || {});
}

#[test]
fn recycles_raise_their_alerts() {
    let server = monitored()
        .workers(1)
        .env("WORKER_MAX_MEMORY_MIB", "8")
        .file(
            "leak.php",
            "<?php $GLOBALS['kept'] = str_repeat('x', 9 << 20);",
        )
        .file("fatal.php", "<?php trigger_error('broken', E_USER_ERROR);")
        .expect_error("broken")
        .start();
    let prometheus = scrape(&server);
    for (name, target) in [
        ("WorkersFailing", "/fatal.php"),
        ("MemoryRecycling", "/leak.php"),
    ] {
        wait_for_data(&prometheus, &alert(name), || _ = server.get(target));
    }
}
