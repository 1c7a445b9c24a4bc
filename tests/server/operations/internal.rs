//! Probes and reports on the internal server.

use test_support::{Certificate, Endpoint, Server, Value, json, wait_until};

use crate::scenes::{assert_serves, health, hold, pool};

#[test]
fn probes_answer_in_plain_text_outside_the_public_rules_and_counts() {
    let server = pool(1).env("RATE_LIMIT", "1").start();
    let internal = server.internal();
    for (short, name) in [
        ("/healthz", "liveness"),
        ("/readyz", "readiness"),
        ("/startupz", "startup"),
    ] {
        for path in [short, &format!("/health/{name}")] {
            let response = internal
                .get(path)
                .assert_status(200)
                .assert_header("x-request-id", None);
            assert_eq!(response.text(), name);
            assert!(
                response
                    .header("content-type")
                    .unwrap()
                    .starts_with("text/plain")
            );
            internal
                .request(path)
                .method("HEAD")
                .send()
                .assert_status(200);
        }
    }
    for path in ["/", "/hello.php", "/health/other", "/__other"] {
        internal.get(path).assert_status(404);
    }
    assert_eq!(server.metric("oxphp_requests_total"), 0);
    server.get("/metrics").assert_status(404);
}

#[test]
fn health_reports_requests_and_connections() {
    let server = pool(1).start();
    let mut connection = server.connect();
    connection.get("/hello.php");
    connection.get("/missing.txt");
    let report = server.internal().get("/health").assert_status(200).json();
    assert!(report["uptime_secs"].is_u64(), "{report}");
    let expected = json!({
        "status": "ok",
        "uptime_secs": report["uptime_secs"],
        "total_requests": 2,
        "active_connections": 1,
        "executor_healthy": true,
        "pool_stalled": false,
        "plugins": {},
    });
    assert_eq!(report, expected);
}

#[test]
fn config_has_every_key_with_its_type_in_order() {
    let response = pool(1).start().internal().get("/config");
    let config = response.json();
    let check = |is_right: fn(&Value) -> bool, keys: &str| {
        let wrong: Vec<_> = keys
            .split_whitespace()
            .filter(|key| !is_right(&config[key]))
            .collect();
        assert!(wrong.is_empty(), "{wrong:?} in {config:#}");
    };
    check(
        Value::is_string,
        "access_log document_root executor_type listen_addr log_level php_workers tls_min_version",
    );
    check(
        Value::is_u64,
        "brotli_level drain_timeout_seconds gzip_level header_timeout_seconds max_connections
        max_query_body page_cache_bytes queue_capacity queue_max_waiting queue_max_waiting_bytes queue_wait_timeout_ms
        rate_limit rate_window_seconds response_buffer_bytes response_spool_max_bytes
        static_max_age tokio_workers zstd_level event_stream_replay_bytes realtime_max_backlog_bytes
        realtime_max_message_bytes websocket_rate_limit",
    );
    check(
        Value::is_boolean,
        "broadcast_enabled cluster_enabled entry_only page_cache static_revalidate superglobals_enabled tls_enabled
        trusted_proxies worker_mode_enabled",
    );
    check(Value::is_array, "runtime_hooks");
    check(Value::is_object, "plugins");
    assert_eq!(config.get("entry_file"), Some(&Value::Null));
    assert_eq!(config["deny_file"], json!({"loaded": false}));

    let mut keys: Vec<_> = config.as_object().unwrap().keys().collect();
    keys.sort_by_key(|key| response.text().find(&format!("\"{key}\":")));
    assert!(keys.is_sorted(), "{keys:?}");
}

#[test]
fn config_shows_resolved_values_and_no_secret_paths() {
    let builder = pool(3)
        .file(".oxphpdeny", "secret-rule\nother\n!kept\n")
        .file("../secret-pages/404.html", "")
        .env("ERROR_PAGES_DIR", "secret-pages")
        .env("ENTRY_FILE", "hello.php")
        .env("STATIC_MAX_AGE", "2h");
    let site = builder.build_site();
    let tls = Certificate::generate(&site);
    let builder = builder.env("TLS_CERT", &tls.chain).env("TLS_KEY", &tls.key);
    let server = builder.start_on(&site);
    let response = server.internal().get("/config");
    let config = response.json();
    let expected = json!({
        "php_workers": "3",
        "queue_capacity": 384,
        "queue_max_waiting": 384,
        "queue_wait_timeout_ms": 30000,
        "static_max_age": 7200,
        "tls_enabled": true,
        "document_root": site.root(),
        "entry_file": site.root().join("hello.php"),
        "deny_file": {"loaded": true, "rules": 3, "deny": 2, "entry": 0, "allow": 1, "fallback": "404"},
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&config[key], value, "{key}");
    }
    for hidden in ["secret", ".pem", "internal_addr"] {
        assert!(!response.text().contains(hidden), "{config:#}");
    }
}

fn listed_workers(server: &Server) -> Vec<Value> {
    let report = server
        .internal()
        .get("/__workers")
        .assert_status(200)
        .json();
    let list = report.get("workers").unwrap_or(&report);
    list.as_array().expect("a list of workers").clone()
}

#[test]
fn workers_are_listed_with_their_generation_and_request() {
    let server = pool(1).start();
    let busy = hold(&server, "busy");
    server.reload();
    assert_serves(&server);
    let workers = listed_workers(&server);
    let (old, new): (Vec<_>, Vec<_>) = workers
        .iter()
        .partition(|worker| worker["pid"] == busy.worker.pid);
    let ([old], [new]) = (&old[..], &new[..]) else {
        panic!("{workers:#?}");
    };
    assert_eq!([&old["slot"], &new["slot"]], [0, 0]);
    assert!(
        old["generation"].as_u64() < new["generation"].as_u64(),
        "{workers:#?}"
    );
    assert!(old.to_string().contains("memory"), "{old}");
    assert_eq!(old["requests"][0]["method"], "GET");
    assert_eq!(old["requests"][0]["path"], "/hold.php");
    assert!(old["requests"][0].to_string().contains("age"), "{old}");

    busy.release();
    wait_until(
        "one idle worker to be left",
        || matches!(&listed_workers(&server)[..], [worker] if worker["requests"] == json!([])),
    );
}

#[test]
fn allow_list_guards_everything_but_the_health_paths() {
    for (allowed, status) in [("192.0.2.0/24", 403), ("192.0.2.1, 127.0.0.0/8", 200)] {
        let server = pool(1).env("INTERNAL_ALLOW_IPS", allowed).start();
        assert_eq!(health(&server), [200; 4]);
        for path in ["/metrics", "/config", "/__workers"] {
            let request = server.internal().request(path);
            request
                .header("X-Forwarded-For: 192.0.2.1")
                .send()
                .assert_status(status);
        }
    }
}

#[test]
fn lone_port_binds_loopback() {
    for addr in ["0", ":0"] {
        let server = pool(1).env("INTERNAL_ADDR", addr).start();
        assert!(server.internal().addr().ip().is_loopback(), "{addr}");
        assert_eq!(health(&server), [200; 4]);
    }
}
