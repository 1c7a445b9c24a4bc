//! `traceparent`, `tracestate` and the sampling decision.

use test_support::{Collector, Endpoint, Otlp, Response, Server, assert_all, assert_table, json};

use super::{CALLER_ID, TRACE_ID, traceparent};

/// The trace id, the span id and the flags.
fn fields(response: &Response) -> [String; 3] {
    let header = response.header("traceparent").unwrap();
    let fields: Vec<_> = header.split('-').map(String::from).collect();
    assert_eq!(
        fields.iter().map(String::len).collect::<Vec<_>>(),
        [2, 32, 16, 2]
    );
    fields[1..].to_vec().try_into().unwrap()
}

#[test]
fn a_request_joins_its_callers_trace_or_starts_one() {
    let builder = Server::builder()
        .fixture("tracing")
        .env("ACCESS_LOG", "all");
    builder
        .env("TRACE_CONTEXT", "true")
        .in_every_routing(|server| {
            let joined = server.request("/ids.php").header(&traceparent("00")).send();
            let [trace, span, flags] = fields(&joined);
            assert_eq!((&*trace, &*flags), (TRACE_ID, "00"));
            assert_ne!(span, CALLER_ID);
            assert_eq!(joined.json()["server"], json!([TRACE_ID, span, CALLER_ID]));
            let logged = server.wait_for_log(&span);
            assert_eq!(
                [logged.field("trace_id"), logged.field("span_id")],
                [trace, span]
            );
            // Only export changes the request id.
            assert!(!logged.field("request_id").contains('-'));

            let fresh = server.get("/ids.php");
            let [trace, span, flags] = fields(&fresh);
            assert_eq!(
                (fresh.json()["server"].clone(), &*flags),
                (json!([trace, span, ""]), "01")
            );
        });
}

#[test]
fn nothing_shows_while_it_is_off() {
    let server = Server::builder()
        .fixture("tracing")
        .env("ACCESS_LOG", "all")
        .start();
    let response = server.request("/ids.php").header(&traceparent("01")).send();
    let response = response.assert_header("traceparent", None);
    assert_eq!(response.json()["server"], json!([null, null, null]));
    assert!(
        !server
            .wait_for_log("request completed")
            .contains("trace_id")
    );
}

#[test]
fn headers_are_read_as_the_standard_says() {
    let server = Server::builder().env("TRACE_CONTEXT", "true").start();
    let joins = |value: &str| {
        let value = value.replace('T', TRACE_ID).replace('S', CALLER_ID);
        let lines = value.split('|').map(|line| format!("traceparent: {line}"));
        let request = lines.fold(server.request("/missing"), |it, line| it.header(&line));
        let response = request.header("tracestate: a=1").send();
        let joined = value.to_lowercase().contains(&fields(&response)[0]);
        assert_eq!(response.header("tracestate"), joined.then_some("a=1"));
        joined
    };
    assert_all(
        ["00-T-S-01", "00-T-S-ff", "01-T-S-01", "fe-T-S-01-more"],
        true,
        &joins,
    );
    let zeros = format!("00-{}-S-01", "0".repeat(32));
    let upper = format!("00-{}-S-01", TRACE_ID.to_uppercase());
    let invalid = [
        "ff-T-S-01",
        "00-T-S-01-more",
        "00-T-S-01-",
        "01-T-S-01x",
        "00-T-S",
        "00-T-S-1",
        "0-T-S-01",
        "00-T-abc-01",
        "00-T-0000000000000000-01",
        "00-T-+0f067aa0ba902b7-01",
        "00-T0-S-01",
        "00-T-S-01|00-T-S-01",
        "é",
        &zeros,
        &upper,
    ];
    assert_all(invalid, false, joins);

    let too_long = ["a", "b", "c", "d", "e"].map(|key| format!("{key}={}", "v".repeat(250)));
    let too_many: Vec<_> = (0..33).map(|n| format!("k{n}=v")).collect();
    let rows = [
        (
            vec!["a=1, b@c=2 ,,", "d=3"],
            Some("a=1,b@c=2,d=3".to_owned()),
        ),
        (vec!["a=1,broken"], None),
        (vec!["A=1"], None),
        (vec!["=1"], None),
        (vec!["a="], None),
        (too_long.iter().map(String::as_str).collect(), None),
        (too_many.iter().map(String::as_str).collect(), None),
    ];
    assert_table(rows, |lines| {
        let request = server.request("/missing").header(&traceparent("01"));
        let request = (lines.iter()).fold(request, |it, line| {
            it.header(&format!("tracestate: {line}"))
        });
        request.send().header("tracestate").map(String::from)
    });
}

#[test]
fn each_sampler_decides_for_new_sampled_and_unsampled_traces() {
    let rows = [
        (("", ""), "110"),
        (("always_on", "0"), "111"),
        (("always_off", "1"), "000"),
        (("traceidratio", "0"), "000"),
        (("traceidratio", "7"), "111"),
        (("parentbased_always_on", "0"), "110"),
        (("parentbased_always_off", "1"), "010"),
        (("parentbased_traceidratio", "-1"), "010"),
    ];
    assert_table(rows, |(sampler, ratio)| {
        let collector = Collector::start(Otlp::Http);
        let server = (Server::builder()
            .env("EXECUTOR", "stub")
            .exporting_to(&collector))
        .env("OTEL_TRACES_SAMPLER", sampler)
        .env("OTEL_TRACES_SAMPLER_ARG", ratio)
        .start();
        let answers = ["x: new".into(), traceparent("01"), traceparent("00")]
            .map(|header| fields(&server.request("/").header(&header).send()));
        drop(server);
        for [_, span, flags] in &answers {
            assert_eq!(
                collector.spans().iter().any(|it| it.id == *span),
                flags == "01"
            );
        }
        answers
            .iter()
            .map(|[.., flags]| &flags[1..])
            .collect::<String>()
    });
}

#[test]
fn a_ratio_keeps_that_share_of_traces() {
    let collector = Collector::start(Otlp::Http);
    let builder = Server::builder()
        .env("EXECUTOR", "stub")
        .exporting_to(&collector);
    let server = builder.env("OTEL_TRACES_SAMPLER_ARG", "0.25").start();
    let mut connection = server.connect();
    let sampled = (0..800)
        .filter(|_| fields(&connection.get("/"))[2] == "01")
        .count();
    // More than six standard deviations on either side.
    assert!((120..280).contains(&sampled), "{sampled}");
    drop((connection, server));
    assert_eq!(collector.span_count(), sampled);
}
