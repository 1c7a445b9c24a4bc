//! The way to the collector, and what happens when that is broken.

use test_support::{
    Certificate, Collector, Endpoint, Mishap, Otlp, Server, ServerBuilder, wait_until,
};

const COUNTERS: [&str; 4] = [
    "export_retries",
    "export_failures",
    "export_failed_spans",
    "dropped_spans",
];

fn exporting(collector: &Collector) -> ServerBuilder {
    let builder = Server::builder().env("EXECUTOR", "stub");
    builder.with_internal().exporting_to(collector)
}

fn counters(server: &Server) -> [u64; 4] {
    COUNTERS.map(|name| server.metric(&format!("oxphp_otel_{name}_total")))
}

#[track_caller]
fn wait_for_health(server: &Server, expected: &str) {
    wait_until(expected, || {
        let health = server.internal().get("/health").assert_status(200);
        health.json()["plugins"]["otel"] == expected
    });
}

#[test]
fn passing_trouble_is_retried_and_a_rejection_is_not() {
    for protocol in Otlp::ALL {
        let collector = Collector::start(protocol);
        let server = exporting(&collector).start();
        collector.plan(&[Mishap::Unavailable; 2]);
        collector.trace_of(&server.get("/"));
        assert_eq!(counters(&server), [2, 0, 0, 0]);

        collector.plan(&[Mishap::Rejection]);
        server.get("/");
        let line = server.wait_for_log("OTLP span export failed");
        assert_eq!(line.field("spans"), "1");
        assert!(
            line.contains(["InvalidArgument", "400"][protocol as usize]),
            "{line:?}"
        );
        wait_for_health(&server, "degraded");
        assert_eq!(counters(&server), [2, 1, 1, 0]);

        collector.trace_of(&server.get("/"));
        wait_for_health(&server, "ok");
    }
}

#[test]
fn a_silent_collector_fills_the_queue_and_holds_up_no_request() {
    for protocol in Otlp::ALL {
        let collector = Collector::start(protocol);
        collector.plan(&[Mishap::Silence]);
        let server = (exporting(&collector).env("OTEL_BSP_MAX_QUEUE_SIZE", "4"))
            .env("OTEL_EXPORTER_OTLP_TIMEOUT", "600000")
            .start();
        let mut connection = server.connect();
        connection.get("/");
        wait_until("an attempt", || collector.attempts() == 1);
        for _ in 0..20 {
            connection.get("/").assert_status(404);
        }
        wait_until("the drops", || counters(&server)[3] >= 16);
        assert_eq!(collector.span_count(), 0);
        // Otherwise the server would wait for it when it stops.
        drop(collector);
    }
}

#[test]
fn an_attempt_times_out_and_is_not_repeated() {
    for protocol in Otlp::ALL {
        let collector = Collector::start(protocol);
        collector.plan(&[Mishap::Silence]);
        let builder = exporting(&collector).env("OTEL_EXPORTER_OTLP_TIMEOUT", "300");
        let server = builder.start();
        server.get("/");
        wait_for_health(&server, "degraded");
        assert_eq!(counters(&server), [0, 1, 1, 0]);
    }
}

#[test]
fn credentials_reach_the_collector_and_no_log() {
    for protocol in Otlp::ALL {
        let collector = Collector::start(protocol);
        let server = (exporting(&collector).env("LOG_LEVEL", "trace"))
            .env(
                "OTEL_EXPORTER_OTLP_ENDPOINT",
                collector.url.replace("//", "//me:hunter%32@"),
            )
            .env("OTEL_EXPORTER_OTLP_HEADERS", "x-key=hunter%203, x-team=a")
            .start();
        collector.trace_of(&server.get("/"));
        let sent = ["authorization", "x-key", "x-team"].map(|name| collector.header_values(name));
        assert_eq!(sent, [["Basic bWU6aHVudGVyMg=="], ["hunter 3"], ["a"]]);

        drop(collector);
        server.get("/").assert_status(404);
        wait_for_health(&server, "degraded");
        server.wait_for_log("OTLP span export failed");
        let shown = server.log().to_string() + &server.internal().get("/config").text();
        assert!(
            !shown.contains("hunter") && !shown.contains("bWU6"),
            "{shown}"
        );
    }
}

#[test]
fn queued_spans_leave_when_the_server_stops() {
    for protocol in Otlp::ALL {
        let collector = Collector::start(protocol);
        let server = exporting(&collector)
            .env("OTEL_BSP_SCHEDULE_DELAY", "600000")
            .start();
        server.get("/");
        server.get("/");
        assert_eq!(collector.span_count(), 0);
        drop(server);
        assert_eq!(collector.span_count(), 2);
    }
}

#[test]
fn tls_checks_the_collector_and_can_identify_the_server() {
    let site = Server::builder().build_site();
    let [own, client] = ["collector", "client"].map(|name| {
        let options = "ec -pkeyopt ec_paramgen_curve:P-256 \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        Certificate::with_key(&site, name, &options.split_whitespace().collect::<Vec<_>>())
    });
    for protocol in Otlp::ALL {
        // That variable stands for the system's store.
        let collector = Collector::start_tls(protocol, &own, None);
        let server = exporting(&collector)
            .env("SSL_CERT_FILE", &own.chain)
            .start();
        collector.trace_of(&server.get("/"));
        let server = exporting(&collector)
            .env("SSL_CERT_FILE", &client.chain)
            .start();
        server.get("/");
        assert!(
            server
                .wait_for_log("OTLP span export failed")
                .contains("certificate")
        );

        let collector = Collector::start_tls(protocol, &own, Some(&client));
        let server = exporting(&collector)
            .env("OTEL_EXPORTER_OTLP_CERTIFICATE", &own.chain)
            .env("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", &client.chain)
            .env("OTEL_EXPORTER_OTLP_CLIENT_KEY", &client.key)
            .start();
        collector.trace_of(&server.get("/"));
    }
}
