//! Trace context, export and APM, as a collector sees them.

mod clients;
mod context;
mod delivery;
mod errors;
mod functions;
mod isolation;
mod laravel;
mod requests;
mod settings;

use test_support::{Collector, Otlp, Server, ServerBuilder};

const TRACE_ID: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER_ID: &str = "00f067aa0ba902b7";

fn traceparent(flags: &str) -> String {
    format!("traceparent: 00-{TRACE_ID}-{CALLER_ID}-{flags}")
}

/// A server with APM on and the scripts of `fixtures/tracing`.
fn with_apm() -> (Collector, ServerBuilder) {
    let collector = Collector::start(Otlp::Grpc);
    let builder = Server::builder().fixture("tracing").with_apm(&collector);
    (collector, builder)
}
