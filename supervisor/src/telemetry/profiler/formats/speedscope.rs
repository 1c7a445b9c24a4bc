//! speedscope's evented format, with one profile for each coroutine.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;
use shm_proto::spans::{Attribute, AttributeValue, SpanId, SpanStatus, SpanTree};

use super::Profile;

#[derive(Serialize)]
struct File<'a> {
    #[serde(rename = "$schema")]
    schema: &'a str,
    name: &'a str,
    exporter: String,
    shared: serde_json::Value,
    profiles: Vec<Timeline>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Timeline {
    r#type: &'static str,
    name: String,
    unit: &'static str,
    start_value: u64,
    end_value: u64,
    events: Vec<Event>,
}

#[derive(Serialize)]
struct Event {
    r#type: char,
    frame: u32,
    at: u64,
    /// What the format has no field for. Its schema allows further ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    oxphp: Option<serde_json::Value>,
}

fn attributes(attributes: &[Attribute]) -> serde_json::Value {
    let value = |value: &AttributeValue| match value {
        AttributeValue::Text(text) => json!(text),
        AttributeValue::Int(int) => json!(int),
        AttributeValue::Bool(truth) => json!(truth),
    };
    attributes.iter().map(|it| (&*it.0, value(&it.1))).collect()
}

fn details(tree: &SpanTree, id: SpanId) -> Option<serde_json::Value> {
    let (leaked, nothing) = (tree.spans[id.index()].leaked, Default::default());
    let details = tree.details.get(&id).or(leaked.then_some(&nothing))?;
    let events = details.events.iter().map(|event| {
        json!({"kind": event.kind.name(), "name": event.name, "at": event.time, "attributes": attributes(&event.attributes)})
    });
    let (status, message) = match &details.status {
        SpanStatus::Unset => (0, ""),
        SpanStatus::Ok => (1, ""),
        SpanStatus::Error(message) => (2, message.as_str()),
    };
    Some(json!({
        "attributes": attributes(&details.attributes),
        "events": events.collect::<Vec<_>>(),
        "status": status,
        "message": message,
        "leaked": leaked,
    }))
}

/// `ids` are the spans of one coroutine, in the order of their opening.
fn timeline(tree: &SpanTree, name: String, ids: &[SpanId]) -> Timeline {
    let (mut events, mut open) = (Vec::<Event>::new(), Vec::<SpanId>::new());
    let mut add = |r#type, id: SpanId| {
        let span = &tree.spans[id.index()];
        let (at, oxphp) = match r#type {
            'O' => (span.start, details(tree, id)),
            _ => (span.end, None),
        };
        // speedscope refuses a whole file for one step back in time.
        let at = at.max(events.last().map_or(0, |event| event.at));
        events.push(Event {
            r#type,
            frame: span.name.0,
            at,
            oxphp,
        });
    };
    for &id in ids {
        while let Some(ended) = open.pop_if(|it| *it != tree.spans[id.index()].parent) {
            add('C', ended);
        }
        add('O', id);
        open.push(id);
    }
    open.into_iter().rev().for_each(|id| add('C', id));
    Timeline {
        r#type: "evented",
        name,
        unit: "nanoseconds",
        start_value: events.first().map_or(0, |event| event.at),
        end_value: events.last().map_or(0, |event| event.at),
        events,
    }
}

pub(super) fn encode(profile: &Profile) -> Vec<u8> {
    let (tree, mut coroutines) = (&profile.tree, BTreeMap::<u32, Vec<SpanId>>::new());
    for (span, id) in tree.spans.iter().zip(0..) {
        coroutines
            .entry(span.coroutine)
            .or_default()
            .push(SpanId(id));
    }
    let frames = (tree.names.iter())
        .map(|name| json!({"name": name.text, "file": name.file, "line": name.line}));
    let timelines = coroutines
        .values()
        .enumerate()
        .map(|(number, ids)| match number {
            0 => timeline(tree, profile.title.clone(), ids),
            _ => timeline(tree, format!("coroutine {number}"), ids),
        });
    let file = File {
        schema: "https://www.speedscope.app/file-format-schema.json",
        name: &profile.title,
        exporter: format!("oxphp {}", shm_proto::VERSION),
        shared: json!({"frames": frames.collect::<Vec<_>>()}),
        profiles: timelines.collect(),
    };
    serde_json::to_vec(&file).expect("its keys are text")
}
