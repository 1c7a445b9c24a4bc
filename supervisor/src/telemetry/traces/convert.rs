//! Makes OpenTelemetry's spans from the record of a request.

use std::borrow::Cow;
use std::net::SocketAddr;
use std::time::{Duration, SystemTime};

use opentelemetry::trace::{Event, SpanContext, SpanId, SpanKind, Status, TraceFlags};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_sdk::trace::SpanData;
use shm_proto::spans::{self as worker, Details, SpanTree, shorten};

use crate::telemetry::metrics::Refusal;
use crate::telemetry::recording::Record;
use crate::telemetry::trace_context::TraceContext;

/// With longer ones, a client could make a batch too large for the collector.
const MAX_PATH_BYTES: usize = 2048;
const MAX_METHOD_BYTES: usize = 64;

pub(super) struct Converter {
    scope: InstrumentationScope,
    listen_address: String,
}

/// What the spans of one request have in common.
struct Trace<'a> {
    scope: &'a InstrumentationScope,
    context: &'a TraceContext,
    /// When the worker's tree began.
    origin: SystemTime,
}

impl Converter {
    pub(super) fn new(listen: SocketAddr) -> Self {
        Self {
            scope: InstrumentationScope::builder("oxphp")
                .with_version(shm_proto::VERSION)
                .build(),
            listen_address: listen.to_string(),
        }
    }

    /// The root comes last, so that whoever has it has the others too.
    pub(super) fn spans_of(&self, record: &Record) -> Vec<SpanData> {
        let Some(context) = &record.trace else {
            return Vec::new();
        };
        let mut tree = record.spans().unwrap_or_default();
        let trace = Trace {
            scope: &self.scope,
            context,
            origin: record.began_at + Duration::from_nanos(tree.began.saturating_sub(record.began)),
        };
        let mut root = self.root(record, &trace);
        let mut spans = trace.children(&mut tree);
        if let Some(details) = tree.details.remove(&worker::SpanId::ROOT) {
            trace.add_details(&mut root, details);
        }
        for (error, index) in tree.errors.into_iter().zip(tree.spans.len() as u32..) {
            let event = trace.event(error.event);
            if record.status >= 500 {
                root.events.events.push(event);
            } else if !error.handled {
                let mut span =
                    trace.span(worker::SpanId(index), "php.error".into(), event.timestamp);
                span.status = Status::error("");
                span.events.events.push(event);
                spans.push(span);
            }
        }
        if record.lost {
            root.status = Status::error("The worker process ended before the request did");
        } else if record.status >= 500 && !matches!(root.status, Status::Error { .. }) {
            root.status = Status::error("");
        }
        spans.push(root);
        spans
    }

    fn root(&self, record: &Record, trace: &Trace) -> SpanData {
        let text = |key, text: String| Some(KeyValue::new(key, text));
        let number = |key, number: u64| Some(KeyValue::new(key, number as i64));
        let size = |key, bytes| number(key, bytes).filter(|_| bytes > 0);
        let method = shorten(record.method.as_str().as_bytes(), MAX_METHOD_BYTES);
        let (path, status) = (
            shorten(record.path.as_bytes(), MAX_PATH_BYTES),
            record.status,
        );
        let attributes = [
            text("http.request.method", method.clone()),
            text("url.path", path.clone()),
            number("http.response.status_code", status.into()),
            text("client.address", record.client_ip.to_string()),
            text("server.address", self.listen_address.clone()),
            (record.request_id.to_str().ok()).and_then(|id| text("oxphp.request_id", id.into())),
            size("http.request.body.size", record.request_bytes),
            size("http.response.body.size", record.response_bytes),
            (record.user_agent.clone()).and_then(|agent| text("user_agent.original", agent)),
            (record.queue_wait)
                .and_then(|wait| number("oxphp.queue_wait_us", wait.as_micros() as u64)),
            (status >= 500).then(|| KeyValue::new("error.type", status.to_string())),
            (record.refusal)
                .map(|why| KeyValue::new("oxphp.shed_reason", Refusal::NAMES[why as usize])),
        ];
        let name = format!("{method} {path}").into();
        SpanData {
            parent_span_id: trace.context.parent.unwrap_or(SpanId::INVALID),
            parent_span_is_remote: trace.context.parent.is_some(),
            span_kind: SpanKind::Server,
            end_time: record.began_at + record.duration,
            attributes: attributes.into_iter().flatten().collect(),
            ..trace.span(worker::SpanId::ROOT, name, record.began_at)
        }
    }
}

impl Trace<'_> {
    fn id(&self, id: worker::SpanId) -> SpanId {
        (id.in_trace(u64::from_be_bytes(self.context.span_id.to_bytes()))).into()
    }

    fn time(&self, nanos: u64) -> SystemTime {
        self.origin + Duration::from_nanos(nanos)
    }

    /// A child of the root that takes no time.
    fn span(&self, id: worker::SpanId, name: Cow<'static, str>, start: SystemTime) -> SpanData {
        let (trace_id, state) = (self.context.trace_id, self.context.state.clone());
        SpanData {
            span_context: SpanContext::new(
                trace_id,
                self.id(id),
                TraceFlags::SAMPLED,
                false,
                state.unwrap_or_default(),
            ),
            parent_span_id: self.context.span_id,
            parent_span_is_remote: false,
            span_kind: SpanKind::Internal,
            name,
            start_time: start,
            end_time: start,
            attributes: Vec::new(),
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: Status::Unset,
            instrumentation_scope: self.scope.clone(),
        }
    }

    fn children(&self, tree: &mut SpanTree) -> Vec<SpanData> {
        let mut children = Vec::with_capacity(tree.counts.kept as usize + 1);
        let all = tree.spans.iter().zip((0..).map(worker::SpanId)).skip(1);
        for (span, id) in all.filter(|(span, _)| span.kind.is_apm()) {
            let mut child = self.span(id, tree.name_of(span).text.clone(), self.time(span.start));
            (child.parent_span_id, child.end_time) =
                (self.id(span.apm_parent), self.time(span.end));
            if span.kind == worker::SpanKind::Client {
                child.span_kind = SpanKind::Client;
            }
            if span.leaked {
                (child.attributes).push(KeyValue::new("oxphp.span.leaked", true));
            }
            if let Some(details) = tree.details.remove(&id) {
                self.add_details(&mut child, details);
            }
            children.push(child);
        }
        children
    }

    /// The server's own attributes stay as they are.
    fn add_details(&self, span: &mut SpanData, details: Details) {
        let own = span.attributes.len();
        for added in details.attributes.into_iter().map(attribute) {
            if span.attributes[..own]
                .iter()
                .all(|own| own.key != added.key)
            {
                span.attributes.push(added);
            }
        }
        (span.events.events).extend(details.events.into_iter().map(|event| self.event(event)));
        span.status = match details.status {
            worker::SpanStatus::Unset => Status::Unset,
            worker::SpanStatus::Ok => Status::Ok,
            worker::SpanStatus::Error(message) => Status::error(message),
        };
    }

    fn event(&self, event: worker::SpanEvent) -> Event {
        const KIND: &str = "oxphp.event.kind";
        let given = event.attributes.into_iter().filter(|(key, _)| key != KIND);
        let attributes = given
            .map(attribute)
            .chain([KeyValue::new(KIND, event.kind.name())]);
        Event::new(event.name, self.time(event.time), attributes.collect(), 0)
    }
}

fn attribute((key, value): worker::Attribute) -> KeyValue {
    match value {
        worker::AttributeValue::Text(text) => KeyValue::new(key, text),
        worker::AttributeValue::Int(number) => KeyValue::new(key, number),
        worker::AttributeValue::Bool(truth) => KeyValue::new(key, truth),
    }
}
