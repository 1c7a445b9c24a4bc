//! A gzipped `profile.proto`. The messages here have only the fields that we fill.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;

use flate2::write::GzEncoder;
use prost::Message;
use shm_proto::spans::{AttributeValue, Details, SpanId};

use super::stacks::Cost;

#[derive(Message)]
struct ProfileMessage {
    #[prost(message, repeated, tag = 1)]
    sample_types: Vec<Pair>,
    #[prost(message, repeated, tag = 2)]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = 4)]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = 5)]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = 6)]
    strings: Vec<String>,
    #[prost(int64, tag = 9)]
    time_nanos: i64,
    #[prost(int64, tag = 10)]
    duration_nanos: i64,
    #[prost(message, optional, tag = 11)]
    period_type: Option<Pair>,
    #[prost(int64, tag = 12)]
    period: i64,
    #[prost(int64, tag = 14)]
    default_sample_type: i64,
}

/// `ValueType`, `Label` and `Line` all begin with two numbers.
#[derive(Message, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pair(#[prost(int64, tag = 1)] i64, #[prost(int64, tag = 2)] i64);

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = 1)]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = 2)]
    values: Vec<i64>,
    #[prost(message, repeated, tag = 3)]
    labels: Vec<Pair>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(message, repeated, tag = 4)]
    lines: Vec<Pair>,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(int64, tag = 2)]
    name: i64,
    #[prost(int64, tag = 4)]
    file: i64,
    #[prost(int64, tag = 5)]
    start_line: i64,
}

#[derive(Default)]
struct Strings(Vec<String>, HashMap<String, i64>);

impl Strings {
    fn index(&mut self, text: &str) -> i64 {
        *self.1.entry(text.into()).or_insert_with(|| {
            self.0.push(text.into());
            self.0.len() as i64 - 1
        })
    }

    fn pair(&mut self, first: &str, second: &str) -> Pair {
        Pair(self.index(first), self.index(second))
    }

    fn labels(&mut self, details: &Details) -> Vec<Pair> {
        let text = |value: &AttributeValue| match value {
            AttributeValue::Text(text) => text.to_string(),
            AttributeValue::Int(int) => int.to_string(),
            AttributeValue::Bool(truth) => truth.to_string(),
        };
        let attributes = (details.attributes.iter()).map(|it| (&*it.0, text(&it.1)));
        let events = details
            .events
            .iter()
            .map(|it| ("event", it.name.to_string()));
        (attributes.chain(events).map(|it| self.pair(it.0, &it.1))).collect()
    }
}

pub(super) fn encode(profile: &super::Profile) -> Vec<u8> {
    let (tree, mut strings) = (&profile.tree, Strings::default());
    strings.index("");
    let mut sums = BTreeMap::<(usize, Vec<Pair>), Cost>::new();
    for (&(stack, cost), id) in profile.stacks.own.iter().zip(0..) {
        let labels = tree.details.get(&SpanId(id)).map(|it| strings.labels(it));
        sums.entry((stack, labels.unwrap_or_default()))
            .or_default()
            .add(cost);
    }
    // Labels multiply the stacks, which could break the limit on their size.
    let (mut samples, mut frames) = (Vec::<Sample>::new(), 0);
    let mut last_stack = None;
    for ((stack, labels), cost) in sums {
        match samples.last_mut() {
            Some(last) if last_stack == Some(stack) && frames > super::stacks::MAX_BYTES / 8 => {
                last.labels.clear();
                (last.values.iter_mut().zip(cost.0))
                    .for_each(|(sum, it)| *sum = sum.wrapping_add(it));
            }
            _ => {
                let names = profile.stacks.names(stack);
                let locations: Vec<_> = names.map(|name| u64::from(name.0) + 1).collect();
                (frames, last_stack) = (frames + locations.len(), Some(stack));
                samples.push(Sample {
                    locations,
                    values: cost.0.into(),
                    labels,
                });
            }
        }
    }
    let describe = |(name, id): (&shm_proto::spans::Name, u64)| {
        let (Pair(text, file), start_line) =
            (strings.pair(&name.text, &name.file), name.line.into());
        let lines = vec![Pair(id as i64, start_line)];
        (
            Location { id, lines },
            Function {
                id,
                name: text,
                file,
                start_line,
            },
        )
    };
    let (locations, functions) = tree.names.iter().zip(1..).map(describe).unzip();
    let types = [
        ("wall", "nanoseconds"),
        ("cpu", "nanoseconds"),
        ("memory", "bytes"),
    ];
    let types = types.map(|(kind, unit)| strings.pair(kind, unit));
    let began = profile.began_at.duration_since(std::time::UNIX_EPOCH);
    let message = ProfileMessage {
        sample_types: types.into(),
        samples,
        locations,
        functions,
        strings: strings.0,
        time_nanos: began.unwrap_or_default().as_nanos() as i64,
        duration_nanos: tree.spans[SpanId::ROOT.index()].end as i64,
        period_type: Some(types[0]),
        period: 1,
        default_sample_type: types[0].0,
    };
    let mut zipped = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    (zipped
        .write_all(&message.encode_to_vec())
        .and_then(|()| zipped.finish()))
    .expect("a vector takes anything")
}
