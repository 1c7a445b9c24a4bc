//! Pushes, as received by a second server.

use test_support::{Certificate, Endpoint, Server, ServerBuilder, Value, json};

use super::{profile, profiling};

/// Leaves each request as the mark `push-N`, and answers the Nth with the Nth of `?statuses=`.
fn receiver() -> ServerBuilder {
    Server::builder().workers(1).worker(
        "static $count = 0;
        $status = explode(',', $_GET['statuses'] ?? '')[$count++] ?? '';
        header('Location: /elsewhere', response_code: (int) $status ?: 200);
        mark(\"push-$count\", json_encode([
            'path' => parse_url($_SERVER['REQUEST_URI'], PHP_URL_PATH),
            'authorization' => $_SERVER['HTTP_AUTHORIZATION'] ?? null,
            'body' => file_get_contents('php://input'),
        ]));",
    )
}

fn received(receiver: &Server, number: usize) -> Value {
    serde_json::from_str(&receiver.site().wait_for_mark(&format!("push-{number}"))).unwrap()
}

#[test]
fn the_url_or_a_setting_chooses_the_envelope() {
    let (receiver, (_directory, builder)) = (receiver().start(), profiling(&[("a", "twice();")]));
    let builder = (builder
        .env("PROFILER_EXPORT_FORMAT", "collapsed")
        .env("HOSTNAME", "web-1"))
    .env("PROFILER_EXPORT_AUTH_TOKEN", "push")
    .env("PROFILER_EXPORT_APP_NAME", "shop")
    .env("PROFILER_EXPORT_TAGS", "env=test, zone=a=b");
    let rows = [
        ("/in?to=/run/import", "", "none"),
        ("/run/import", "false", "none"),
        ("/x/run/import?k=1", "", "xhgui"),
        ("/in", "true", "xhgui"),
        ("/api/profiler/store", "", "buggregator"),
    ];
    for (index, (path, xhgui, envelope)) in rows.into_iter().enumerate() {
        let builder = builder
            .clone()
            .env("PROFILER_EXPORT_URL", receiver.url(path));
        let server = builder.env("PROFILER_EXPORT_XHGUI", xhgui).start();
        let run = profile(&server, "/a.php?card=1");
        let push = received(&receiver, index + 1);
        assert_eq!(push["authorization"], "Bearer push");
        if envelope == "none" {
            assert_eq!(push["body"], run.fetch("collapsed").text());
            continue;
        }
        let body: Value = serde_json::from_str(push["body"].as_str().unwrap()).unwrap();
        let (profile, seconds) = (
            run.fetch("xhprof.json").json(),
            run.entry["timestamp_ms"].as_u64().unwrap() / 1000,
        );
        if envelope == "xhgui" {
            let (meta, server) = (&body["meta"], &body["meta"]["SERVER"]);
            let found = json!([
                body["profile"],
                meta["url"],
                server["REQUEST_METHOD"],
                server["REQUEST_TIME"]
            ]);
            assert_eq!(found, json!([profile, "/a.php", "GET", seconds]));
        } else {
            let tags = json!({"env": "test", "zone": "a=b"});
            assert_eq!(
                body,
                json!({"profile": profile, "app_name": "shop", "tags": tags, "hostname": "web-1", "date": seconds})
            );
        }
    }
}

#[test]
fn a_push_over_tls_is_tried_three_times_and_follows_no_redirect() {
    let site = receiver().build_site();
    let options = [
        "rsa:2048",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-addext",
        "basicConstraints=CA:FALSE",
    ];
    let certificate = Certificate::with_key(&site, "receiver", &options);
    let receiver = (receiver()
        .env("TLS_CERT", &certificate.chain)
        .env("TLS_KEY", &certificate.key))
    .start_on(&site);
    let (_directory, builder) = profiling(&[("a", "")]);
    let server = (builder.env("SSL_CERT_FILE", &certificate.chain))
        .env(
            "PROFILER_EXPORT_URL",
            receiver.url("/in?statuses=500,307,503,500,200"),
        )
        .start();
    let failed = profile(&server, "/a.php");
    let warning = server.wait_for_log("Profile push failed");
    assert_eq!(
        (&*warning.field("run_id"), &*warning.field("status")),
        (failed.id(), "503")
    );
    let retried = profile(&server, "/a.php");
    for (number, run) in [(1, &failed), (3, &failed), (4, &retried), (5, &retried)] {
        let expected =
            json!({"path": "/in", "authorization": null, "body": run.fetch("xhprof.json").text()});
        assert_eq!(received(&receiver, number), expected);
    }
    assert_eq!(server.metric("oxphp_profiler_http_push_failures_total"), 1);
}
