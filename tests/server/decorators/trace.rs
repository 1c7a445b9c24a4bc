//! `#[Trace]`, and the trace id in a decorator's context.

use test_support::{Collector, Endpoint, Otlp};

use super::running;

const TRACED: &str = "namespace Shop; use OxPHP\\Apm\\Trace;
    #[Trace] function checkout() { return Cart::total() + (new Cart())->count(); }
    #[Trace] class Cart {
        #[Trace] static function total() { \\oxphp_usleep(1); return 1; }
        function count() { return 2; }
    }
    #[Trace] function pay($card) { throw new \\DomainException('declined'); }
    #[Trace, \\Note('n', 'before')] function refused() {}
    #[Trace] function deep($levels) { return $levels > 1 ? deep($levels - 1) : decorated(256); }
    #[\\Run] function decorated($levels) { return $levels > 1 ? decorated($levels - 1) : 'bottom'; }";

const SHOPPING: &str = "echo Shop\\checkout();
    try { Shop\\pay('4111-secret'); } catch (DomainException $error) { echo $error->getMessage(); }
    try { Shop\\refused(); } catch (Exception) {}";

#[test]
fn each_call_is_a_span() {
    let collector = Collector::start(Otlp::Grpc);
    let builder = running(TRACED, SHOPPING).ini("zend.exception_ignore_args=0");
    builder.with_apm(&collector).in_every_routing(|server| {
        let response = server.get("/a.php");
        assert_eq!(response.text(), "3declined");
        let trace = collector.trace_of(&response);
        let outline = r"Shop\checkout(Shop\Cart::total Shop\Cart::count) Shop\pay Shop\refused";
        assert_eq!(trace.outline(), outline);
        let spans = [r"Shop\checkout", r"Shop\pay", r"Shop\refused"].map(|name| trace.span(name));
        assert_eq!(
            spans.map(|span| span.status == "ERROR"),
            [false, true, true]
        );
        let event = &spans[1].events[0];
        assert_eq!(event["exception.type"], "DomainException");
        assert_eq!(event["exception.message"], "declined");
        let stack = event["exception.stacktrace"].as_str().unwrap();
        let first = stack.lines().next().unwrap();
        assert!(first.ends_with(r"a.php(2): Shop\pay()"), "{stack}");
    });
}

#[test]
fn it_needs_no_registered_decorator_and_does_nothing_without_apm() {
    let collector = Collector::start(Otlp::Grpc);
    let plain = "<?php require_once 'declared.php'; echo (new Shop\\Cart())->count();";
    let builder = running(TRACED, "").file("plain.php", plain);
    let apm = builder.clone().with_apm(&collector).start();
    let export = builder.exporting_to(&collector).start();
    let count = r"Shop\Cart::count";
    for (server, outline) in [(&apm, count), (&apm, count), (&export, "")] {
        let response = server.get("/plain.php");
        assert_eq!(response.text(), "2");
        assert_eq!(collector.trace_of(&response).outline(), outline);
    }
}

#[test]
fn deep_recursion_goes_on_without_spans() {
    let collector = Collector::start(Otlp::Grpc);
    let builder = running(TRACED, "echo Shop\\deep(5000);").worker_for_scripts("");
    let server = builder.with_apm(&collector).start();
    let response = server.get("/a.php");
    assert_eq!(response.text(), "bottom");
    let outline = collector.trace_of(&response).outline();
    assert_eq!(outline.matches("deep").count(), 256);
}

#[test]
fn a_hook_sees_the_trace_id_with_trace_context_alone() {
    let declared = "function show($ctx) { echo $ctx->traceId; } #[Run('show')] function f() {}";
    let builder = running(declared, "f();").env("TRACE_CONTEXT", "true");
    for server in builder.classic_and_resident() {
        let response = server.get("/a.php");
        assert_eq!(
            response.text(),
            response.header("traceparent").unwrap()[3..35]
        );
    }
}
