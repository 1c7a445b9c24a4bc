//! The root span.

use std::time::UNIX_EPOCH;

use test_support::{Collector, Endpoint, Otlp, Server, json};

use super::{CALLER_ID, TRACE_ID, traceparent};

#[test]
fn the_root_span_describes_the_request_on_both_protocols() {
    for protocol in Otlp::ALL {
        let collector = Collector::start(protocol);
        let server = (Server::builder()
            .fixture("tracing")
            .exporting_to(&collector))
        .env("OTEL_SERVICE_NAME", "shop")
        .env("OTEL_SERVICE_VERSION", "1.2")
        .env("OTEL_RESOURCE_ATTRIBUTES", "team=a%2Cb, service.name=other")
        .env("TRUSTED_PROXIES", "127.0.0.1")
        .start();
        let now = || UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
        let before = now();
        let response = (server.request("/ids.php?secret=1").body("12345"))
            .headers(&[&traceparent("01"), "tracestate: a=1", "X-Request-ID: mine"])
            .headers(&[
                "X-Forwarded-For: 192.0.2.7",
                &format!("User-Agent: {}", "é".repeat(300)),
            ])
            .send();
        let trace = collector.trace_of(&response);
        assert_eq!(trace.outline(), "", "APM is off");
        let mut root = trace.root;
        assert_eq!(
            [&*root.name, root.kind, root.status],
            ["POST /ids.php", "SERVER", "UNSET"]
        );
        assert_eq!(
            [root.trace_id, root.parent_id, root.trace_state],
            [TRACE_ID, CALLER_ID, "a=1"]
        );
        assert!(before <= root.start && root.start < root.end && root.end <= now());

        let request_id = format!("{}-{}", &TRACE_ID[..16], &root.id[..8]);
        assert_eq!(response.header("x-request-id"), Some(&*request_id));
        assert_eq!(response.json()["request_id"], request_id);
        assert!(root.attributes["oxphp.queue_wait_us"].take().is_u64());
        let expected = json!({
            "http.request.method": "POST",
            "url.path": "/ids.php",
            "http.response.status_code": 200,
            "client.address": "192.0.2.7",
            "server.address": server.addr().to_string(),
            "oxphp.request_id": request_id,
            "http.request.body.size": 5,
            "http.response.body.size": response.body.len(),
            "user_agent.original": "é".repeat(249) + "…(truncated)",
            "oxphp.queue_wait_us": null,
        });
        assert_eq!(root.attributes, expected);
        let resource = ["service.name", "service.version", "team"].map(|key| &root.resource[key]);
        assert_eq!(resource, ["shop", "1.2", "a,b"]);
    }
}

#[test]
fn files_and_refusals_have_a_span_too() {
    let collector = Collector::start(Otlp::Grpc);
    let server = (Server::builder()
        .fixture("tracing")
        .exporting_to(&collector))
    .file("style.css", "body {}")
    .file("own.php", "<?php http_response_code(529);")
    .env("QUEUE_WAIT_TIMEOUT_MS", "1000")
    .workers(1)
    .start();
    let summary = |target| {
        let root = collector.trace_of(&server.get(target)).root;
        let keys = [
            "http.response.status_code",
            "http.response.body.size",
            "error.type",
            "oxphp.shed_reason",
        ];
        assert_eq!(
            (&*root.parent_id, &root.resource["service.name"]),
            ("", &json!("oxphp"))
        );
        json!([root.status, keys.map(|key| &root.attributes[key])])
    };
    assert_eq!(
        summary("/style.css"),
        json!(["UNSET", [200, 7, null, null]])
    );
    assert_eq!(summary("/missing"), json!(["UNSET", [404, 13, null, null]]));
    assert_eq!(
        summary("/own.php"),
        json!(["ERROR", [529, null, "529", null]])
    );

    let long = collector.trace_of(&server.get(&"/a".repeat(2000))).root;
    assert_eq!(long.name.len(), "GET ".len() + 2048);

    let held = server.request("/gated.php?name=a").spawn();
    server.site().wait_for_arrival("a");
    assert_eq!(
        summary("/own.php"),
        json!(["ERROR", [529, 22, "529", "wait_timeout"]])
    );
    server.site().open_gate("a");
    held.finish().assert_status(200);
}
