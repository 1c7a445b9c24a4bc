//! The `oxphp_apm_*` functions.

use test_support::{Endpoint, Server, json};

use super::{TRACE_ID, traceparent, with_apm};

#[test]
fn scripts_build_their_own_spans() {
    let (collector, builder) = with_apm();
    builder.in_every_routing(|server| {
        let response = server.get("/manual.php");
        let (trace, said) = (collector.trace_of(&response), response.json());
        assert_eq!(trace.outline(), "outer(inner(late) failing) odd forgotten");
        let [outer, inner, failing] = ["outer", "inner", "failing"].map(|name| trace.span(name));

        assert_eq!(said["result"], "result");
        assert_eq!(said["caught"], "no luck");
        assert!(said["type_error"].as_str().unwrap().starts_with("oxphp_apm_trace(): Argument #2 ($callback)"));
        assert_eq!(said["autoload_error"], "cannot load");
        assert_eq!(said["trace_id"], trace.root.trace_id);
        assert_eq!(said["at_root"], json!(["", response.header("traceparent")]));
        let header = format!("00-{}-{}-01", inner.trace_id, inner.id);
        assert_eq!(said["in_inner"], json!([inner.id, header]));

        let attributes = json!({"given": "a", "7": "1", "int": "2", "float": "1.5", "bool": "false", "null": "null", "bytes": "\0\u{fffd}"});
        assert_eq!((&outer.attributes, outer.kind, outer.status), (&attributes, "INTERNAL", "OK"));
        assert_eq!(outer.events, [json!({"name": "sent", "to": "b", "oxphp.event.kind": "custom"})]);
        assert_eq!((inner.status, &*inner.status_message), ("ERROR", "why"));
        assert!(outer.start < inner.start && inner.end < outer.end);
        assert!(trace.root.start < outer.start);

        let thrown = json!({"name": "exception", "oxphp.event.kind": "exception", "exception.type": "LogicException", "exception.message": "no luck"});
        assert_eq!((failing.status, &failing.events), ("ERROR", &vec![thrown]));
        let [given, text] = &trace.span("late").events[..] else {
            panic!("{trace:?}");
        };
        assert_eq!([&given["exception.type"], &text["exception.type"]], ["TypeError", "Error"]);
        assert!(given["exception.stacktrace"].as_str().unwrap().ends_with("{main}"));
        assert_eq!(text["exception.message"], "just text");
        assert_eq!((trace.span("odd").status, trace.span("odd").events.len()), ("ERROR", 0));

        assert_eq!(trace.span("forgotten").attributes, json!({"oxphp.span.leaked": true}));
        let root = &trace.root.attributes;
        assert_eq!([&root["user"], &root["url.path"]], ["ada", "/manual.php"]);
        assert!(root["stray"].is_null());
    });
}

#[test]
fn without_apm_the_functions_only_run_the_callback() {
    let builder = Server::builder()
        .fixture("tracing")
        .env("TRACE_CONTEXT", "1");
    let said = builder.start().get("/manual.php").json();
    assert_eq!(
        [&said["result"], &said["caught"], &said["trace_id"]],
        ["result", "no luck", ""]
    );
    assert_eq!(
        [&said["ids"], &said["in_inner"]],
        [&json!([0, 0]), &json!(["", ""])]
    );
}

#[test]
fn an_unsampled_request_passes_that_on_and_exports_nothing() {
    let (collector, builder) = with_apm();
    let server = builder.start();
    let said = server
        .request("/manual.php")
        .header(&traceparent("00"))
        .send()
        .json();
    let id = said["in_inner"][0].as_str().unwrap();
    assert_eq!(
        (id.len(), &said["in_inner"][1]),
        (16, &json!(format!("00-{TRACE_ID}-{id}-00")))
    );
    drop(server);
    assert_eq!(collector.span_count(), 0);
}

#[test]
fn a_request_keeps_only_so_much() {
    let (collector, builder) = with_apm();
    let script = "<?php $file = fopen('/dev/zero', 'r');
        for ($i = 0; $i < 10499; $i++) {
            fread($file, 1);
            oxphp_apm_attribute(\"key$i\", $i);
            oxphp_apm_event('again');
        }
        echo oxphp_apm_start('one too many');";
    let builder = builder.file("loop.php", script).with_internal();
    builder.classic_and_resident().for_each(|server| {
        let response = server.get("/loop.php");
        assert_eq!(response.text(), "0");
        let trace = collector.trace_of(&response);
        assert_eq!((trace.spans.len(), trace.root.events.len()), (10_000, 128));
        let attributes = &trace.root.attributes;
        assert!(attributes["key127"] == "127" && attributes["key128"].is_null());
        assert_eq!(server.metric("oxphp_otel_dropped_spans_total"), 501);
    });
}
