//! Uncaught exceptions and fatal errors.

use test_support::{Endpoint, ServerBuilder, Value, assert_table, json};

use super::with_apm;

fn failing(builder: ServerBuilder) -> ServerBuilder {
    (builder.expect_error("failing.php")).ini("zend.exception_ignore_args = Off")
}

fn kinds(events: &[Value]) -> String {
    let kinds = events
        .iter()
        .map(|event| event["exception.type"].as_str().unwrap());
    kinds.collect::<Vec<_>>().join(" ")
}

#[test]
fn each_way_to_fail_shows_in_its_place() {
    let (collector, builder) = with_apm();
    let builder = failing(builder).expect_error("broken.php");
    for server in builder
        .file("broken.php", "<?php }{")
        .classic_and_resident()
    {
        // The status, then the events of the root and of `php.error`.
        let rows = [
            ("throw", "500 DomainException/"),
            ("error", "500 DivisionByZeroError/"),
            ("syntax", "500 ParseError/"),
            ("user_error", "500 E_USER_ERROR/"),
            ("memory", "500 E_ERROR/"),
            ("time", "504 E_ERROR/"),
            ("in_shutdown", "500 DomainException/"),
            ("finished", "200 /DomainException"),
            ("streamed", "200 /DomainException"),
            ("caught", "500 /"),
            ("exit", "200 /"),
            // Last, since a resident worker keeps the handler.
            ("handled&status=503", "503 DomainException/"),
            ("handled&status=404", "404 /"),
        ];
        assert_table(rows, |how| {
            let id = format!("{:032x}", fastrand::u128(..));
            let request = server.request(&format!("/failing.php?how={how}"));
            // A stream that fails is cut.
            let _ = request
                .header(&format!("traceparent: 00-{id}-1000000000000000-01"))
                .try_send();
            let trace = collector.trace_where(|span| span.trace_id == id && span.kind == "SERVER");
            assert!(!format!("{trace:?}").contains("hunter2"), "{trace:?}");
            let late = trace.spans.iter().filter(|span| span.name == "php.error");
            let late = late.inspect(|span| {
                assert_eq!((span.status, &span.parent_id), ("ERROR", &trace.root.id))
            });
            let late: String = late.map(|span| kinds(&span.events)).collect();
            let status = &trace.root.attributes["http.response.status_code"];
            assert_eq!(trace.root.status == "ERROR", status.as_u64() >= Some(500));
            format!("{status} {}/{late}", kinds(&trace.root.events))
        });
    }
}

#[test]
fn an_event_says_where_and_shows_no_argument() {
    let (collector, builder) = with_apm();
    let server = failing(builder).start();
    let file = server
        .site()
        .root()
        .join("failing.php")
        .display()
        .to_string();
    let event = |how| {
        let response = server.get(&format!("/failing.php?how={how}"));
        collector.trace_of(&response).root.events.remove(0)
    };
    let closure = |line: u32| match cfg!(php84) {
        true => format!("{{closure:{file}:{line}}}"),
        false => "{closure}".to_owned(),
    };
    let (inner, outer) = (closure(2), closure(3));
    let stack = format!(
        "#0 [internal function]: {inner}()\n#1 {file}(3): array_map()\n#2 {file}(6): {outer}()\n#3 {{main}}"
    );
    let expected = json!({
        "name": "exception",
        "oxphp.event.kind": "exception",
        "exception.type": "DomainException",
        "exception.message": "a\0b\u{fffd} and so on, at length",
        "exception.stacktrace": stack,
        "exception.file": file,
        "exception.line": 2,
    });
    assert_eq!(event("throw"), expected);
    let fatal = event("user_error");
    assert_eq!(
        (&fatal["exception.message"], &fatal["exception.line"]),
        (&json!("gave up"), &json!(9))
    );
}

#[test]
fn long_texts_lose_their_tails() {
    let (collector, builder) = with_apm();
    let server = (failing(builder).env("OTEL_APM_MESSAGE_MAX_BYTES", "19"))
        .env("OTEL_APM_STACKTRACE_MAX_BYTES", "36")
        .start();
    let trace = collector.trace_of(&server.get("/failing.php?how=throw"));
    let event = &trace.root.events[0];
    assert_eq!(event["exception.message"], "a\0b…(truncated)");
    assert_eq!(
        event["exception.stacktrace"],
        "#0 [internal function]…(truncated)"
    );
}

#[test]
fn watching_for_exceptions_leaves_the_jit_on() {
    let (collector, builder) = with_apm();
    let script = "<?php function step($n) { return $n + 1; }
        for ($n = 0; $n < 100000; $n = step($n));
        throw new Exception(json_encode([$n, opcache_get_status()['jit']['on']]));";
    let server = (builder.file("hot.php", script).expect_error("hot.php"))
        .ini("opcache.jit = tracing")
        .ini("opcache.jit_buffer_size = 16M")
        .ini("opcache.file_update_protection = 0")
        .workers(1)
        .start();
    for _ in 0..2 {
        let root = collector.trace_of(&server.get("/hot.php")).root;
        assert_eq!(root.events[0]["exception.message"], "[100000,true]");
    }
}
