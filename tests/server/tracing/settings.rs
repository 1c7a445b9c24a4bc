//! Bad values, and what the internal server shows.

use test_support::{Collector, Endpoint, Otlp, Server, json};

use super::with_apm;

#[test]
fn config_and_metrics_show_what_is_on() {
    let off = Server::builder()
        .with_internal()
        .env("OTEL_APM_ENABLED", "1")
        .start();
    off.log().expect("WARN", "OTEL_APM_ENABLED has no effect");
    let config = off.internal().get("/config").json();
    let plugins = &config["plugins"];
    assert_eq!(config["trace_context"], false);
    assert_eq!(
        plugins["otel"],
        json!({"enabled": false, "protocol": "grpc", "service_name": "oxphp"})
    );
    assert_eq!(
        plugins["apm"],
        json!({"enabled": false, "slow_query_ms": 100, "db_capture_params": false, "hooks_registered": 0})
    );
    assert_eq!(off.find_metric("oxphp_otel_dropped_spans_total"), None);

    let (_collector, builder) = with_apm();
    let on = (builder
        .with_internal()
        .env("OTEL_APM_DB_CAPTURE_PARAMS_ENABLED", "on"))
    .env("OTEL_TRACES_SAMPLER", "sometimes")
    .env("OTEL_TRACES_SAMPLER_ARG", "1.5")
    .env("OTEL_RESOURCE_ATTRIBUTES", "service.name=shop")
    .start();
    for warning in ["sometimes", "is not from 0 to 1; using 1", "CAPTURE_PARAMS"] {
        on.log().expect("WARN", warning);
    }
    let config = on.internal().get("/config").json();
    assert_eq!(config["trace_context"], true);
    assert_eq!(config["plugins"]["otel"]["service_name"], "shop");
    let hooks = if cfg!(php84) { 35 } else { 34 };
    assert_eq!(config["plugins"]["apm"]["hooks_registered"], hooks);
    assert_eq!(on.metric("oxphp_otel_dropped_spans_total"), 0);
}

#[test]
fn a_bad_value_stops_the_start_and_is_not_repeated_if_secret() {
    let (_collector, builder) = with_apm();
    for (name, value) in [
        ("ENDPOINT", "ftp://me:hunter2@127.0.0.1"),
        ("HEADERS", "hunter2"),
        ("HEADERS", "bad name=hunter2"),
        ("PROTOCOL", "http/json"),
        ("TIMEOUT", "soon"),
        ("TRACES_ENDPOINT", "ftp://me:hunter2@127.0.0.1"),
        ("TRACES_HEADERS", "bad name=hunter2"),
        ("TRACES_PROTOCOL", "http/json"),
        ("TRACES_CERTIFICATE", "missing.pem"),
        ("CERTIFICATE", "missing.pem"),
        ("CLIENT_KEY", "alone.pem"),
    ] {
        let name = format!("OTEL_EXPORTER_OTLP_{name}");
        let log = builder.clone().env(&name, value).fail_to_start();
        log.expect("ERROR", &name);
        assert_eq!(log.count("hunter2"), 0);
    }
}

#[test]
fn settings_for_an_applications_own_sdk_do_no_harm_while_export_is_off() {
    let builder = Server::builder().env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
    let server = builder
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", "no-scheme")
        .start();
    server.get("/").assert_header("traceparent", None);
}

#[test]
fn the_variables_for_traces_win_over_the_general_ones() {
    let (general, for_traces) = (Collector::start(Otlp::Grpc), Collector::start(Otlp::Http));
    let server = (Server::builder().exporting_to(&general))
        .env("OTEL_EXPORTER_OTLP_HEADERS", "key=general")
        .env("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "key=traces")
        .env("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/protobuf")
        .env(
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
            format!("{}/v1/traces", for_traces.url),
        )
        .env("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", "0")
        .start();
    for_traces.trace_of(&server.get("/"));
    assert_eq!(for_traces.header_values("key"), ["traces"]);
    assert_eq!(general.attempts(), 0);
}

#[test]
fn a_timeout_of_0_is_none_and_an_insecure_endpoint_needs_no_scheme() {
    let collector = Collector::start(Otlp::Grpc);
    let server = (Server::builder().exporting_to(&collector))
        .env(
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            collector.url.replace("http://", ""),
        )
        .env("OTEL_EXPORTER_OTLP_INSECURE", "true")
        .env("OTEL_EXPORTER_OTLP_TIMEOUT", "0")
        .start();
    collector.trace_of(&server.get("/"));
}

#[test]
fn the_standard_ways_to_turn_export_off_leave_trace_context_on() {
    for (name, value) in [
        ("OTEL_SDK_DISABLED", "TRUE"),
        ("OTEL_TRACES_EXPORTER", "none"),
    ] {
        let (collector, builder) = with_apm();
        let server = builder.env(name, value).start();
        assert!(server.get("/").header("traceparent").is_some());
        drop(server);
        assert_eq!(collector.attempts(), 0);
    }
}
