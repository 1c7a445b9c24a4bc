//! Received spans, in a form that is easy to assert on.

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Span {
    pub name: String,
    /// Such as `SERVER`.
    pub kind: &'static str,
    /// These three are in hex. The last may be empty.
    pub trace_id: String,
    pub id: String,
    pub parent_id: String,
    pub trace_state: String,
    /// In nanoseconds since 1970.
    pub start: u64,
    pub end: u64,
    /// `UNSET`, `OK` or `ERROR`.
    pub status: &'static str,
    pub status_message: String,
    pub attributes: Value,
    /// Each one's attributes, and its `name`.
    pub events: Vec<Value>,
    pub resource: Value,
}

fn object(attributes: &[KeyValue]) -> Value {
    let entry = |attribute: &KeyValue| {
        let value = match attribute.value.clone().and_then(|any| any.value) {
            Some(any_value::Value::StringValue(text)) => Value::from(text),
            Some(any_value::Value::IntValue(number)) => number.into(),
            Some(any_value::Value::BoolValue(truth)) => truth.into(),
            other => panic!("an attribute of an unexpected type: {other:?}"),
        };
        (attribute.key.clone(), value)
    };
    attributes.iter().map(entry).collect()
}

pub(super) fn flatten(batch: ExportTraceServiceRequest) -> Vec<Span> {
    let last_word = |name: &'static str| name.rsplit('_').next().unwrap();
    let mut spans = Vec::new();
    for group in batch.resource_spans {
        let resource = object(&group.resource.unwrap().attributes);
        for span in group.scope_spans.into_iter().flat_map(|scope| scope.spans) {
            let status = span.status.clone().unwrap_or_default();
            let events = span.events.iter().map(|event| {
                let mut all = object(&event.attributes);
                all["name"] = event.name.clone().into();
                all
            });
            spans.push(Span {
                kind: last_word(span.kind().as_str_name()),
                trace_id: hex::encode(&span.trace_id),
                id: hex::encode(&span.span_id),
                parent_id: hex::encode(&span.parent_span_id),
                start: span.start_time_unix_nano,
                end: span.end_time_unix_nano,
                status: last_word(status.code().as_str_name()),
                status_message: status.message,
                attributes: object(&span.attributes),
                events: events.collect(),
                resource: resource.clone(),
                trace_state: span.trace_state,
                name: span.name,
            });
        }
    }
    spans
}

#[derive(Debug)]
pub struct Trace {
    pub root: Span,
    /// All others with its trace id, in the order of their starts.
    pub spans: Vec<Span>,
}

impl Trace {
    pub(super) fn around(root: &Span, all: &[Span]) -> Self {
        let related = |span: &&Span| span.trace_id == root.trace_id && span.id != root.id;
        let mut spans: Vec<_> = all.iter().filter(related).cloned().collect();
        spans.sort_by_key(|span| span.start);
        Self {
            root: root.clone(),
            spans,
        }
    }

    /// The first with this name.
    #[track_caller]
    pub fn span(&self, name: &str) -> &Span {
        let found = self.spans.iter().find(|span| span.name == name);
        found.unwrap_or_else(|| panic!("no span `{name}` in {}", self.outline()))
    }

    /// Without the spans of file functions, which the test helpers and frameworks call too.
    pub fn without_files(mut self) -> Self {
        let files = [
            "fopen",
            "fread",
            "fwrite",
            "file_get_contents",
            "file_put_contents",
        ];
        self.spans.retain(|span| !files.contains(&&*span.name));
        self
    }

    /// The names below the root, such as `a(b c) d`. A span whose parent is missing fails the test.
    pub fn outline(&self) -> String {
        for span in &self.spans {
            let mut all = self.spans.iter().chain([&self.root]);
            assert!(
                all.any(|parent| parent.id == span.parent_id),
                "an orphan: {span:?}"
            );
        }
        self.outline_below(&self.root)
    }

    fn outline_below(&self, parent: &Span) -> String {
        let children = self.spans.iter().filter(|span| span.parent_id == parent.id);
        let outline = |child: &Span| match self.outline_below(child) {
            none if none.is_empty() => child.name.clone(),
            below => format!("{}({below})", child.name),
        };
        children.map(outline).collect::<Vec<_>>().join(" ")
    }
}
