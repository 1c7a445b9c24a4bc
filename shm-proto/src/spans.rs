//! One request's spans, as a worker hands them over. They serve both APM and the profiler.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::Violation;

/// The most bytes of one encoded tree.
pub const MAX_ENCODED: usize = 128 << 20;

/// For one request. The profiler has a limit of its own.
pub const MAX_APM_SPANS: u32 = 10_000;

/// The `$_SERVER` entries from which a worker learns the request's ids, in hex.
pub const TRACE_ID_VARIABLE: &str = "OXPHP_TRACE_ID";
pub const SPAN_ID_VARIABLE: &str = "OXPHP_SPAN_ID";

/// In [`crate::request::Head::recording`]: the request's APM spans will be exported.
pub const SAMPLED: u8 = 1;
/// Likewise: a trigger has asked for a profile.
pub const PROFILED: u8 = 2;

/// An index into [`SpanTree::spans`]. Spans are numbered as they open, so a parent comes first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SpanId(pub u32);

impl SpanId {
    /// The request itself, which is its own parent.
    pub const ROOT: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// The id that other services see. It follows from the root's, which the supervisor draws, so
    /// a worker needs no random state that a fork or a restore would repeat.
    pub fn in_trace(self, root: u64) -> u64 {
        if self == Self::ROOT {
            return root;
        }
        // SplitMix64, which never gives two steps the same value.
        let mut id = root.wrapping_add(u64::from(self.0).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        id = (id ^ id >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        id = (id ^ id >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (id ^ id >> 31).max(1)
    }
}

/// An index into [`SpanTree::names`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NameId(pub u32);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Name {
    pub text: Cow<'static, str>,
    /// Where a user function is declared. Otherwise empty.
    pub file: String,
    pub line: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum SpanKind {
    /// APM's own: the root, or work inside the process.
    #[default]
    Internal,
    /// APM's own: a call to another service.
    Client,
    /// A function call that only a profile shows.
    Profiled,
}

impl SpanKind {
    pub fn is_apm(self) -> bool {
        self != Self::Profiled
    }
}

/// Measured only in a profiled request.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub cpu_nanos: u64,
    pub memory_at_entry: u64,
    pub memory_at_exit: u64,
    /// By how much the heap's peak rose.
    pub peak_growth: u64,
}

impl Usage {
    /// Negative if more was freed than allocated.
    pub fn growth(&self) -> i64 {
        self.memory_at_exit.wrapping_sub(self.memory_at_entry) as i64
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub name: NameId,
    pub kind: SpanKind,
    pub parent: SpanId,
    /// The parent among APM's own spans.
    pub apm_parent: SpanId,
    /// 0 for the request's own code. Spans of different coroutines may overlap.
    pub coroutine: u32,
    /// In nanoseconds after [`SpanTree::began`], as all times here.
    pub start: u64,
    pub end: u64,
    /// It was still open when its coroutine or the request ended.
    pub leaked: bool,
    pub usage: Usage,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum AttributeValue {
    Text(Cow<'static, str>),
    Int(i64),
    Bool(bool),
}

impl From<String> for AttributeValue {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<&'static str> for AttributeValue {
    fn from(text: &'static str) -> Self {
        Self::Text(text.into())
    }
}

pub type Attribute = (Cow<'static, str>, AttributeValue);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum EventKind {
    Exception,
    Custom,
    Mark,
    Slow,
    MemorySpike,
}

impl EventKind {
    pub fn name(self) -> &'static str {
        ["exception", "custom", "mark", "slow", "memory_spike"][self as usize]
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SpanEvent {
    pub kind: EventKind,
    pub name: Cow<'static, str>,
    pub time: u64,
    pub attributes: Vec<Attribute>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum SpanStatus {
    #[default]
    Unset,
    Ok,
    Error(String),
}

/// What few spans have.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Details {
    pub attributes: Vec<Attribute>,
    pub events: Vec<SpanEvent>,
    pub status: SpanStatus,
}

/// An exception that escaped the request's code, or a fatal error.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestError {
    pub event: SpanEvent,
    /// The application's exception handler took it.
    pub handled: bool,
}

/// What can be learnt of a tree without decoding it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// APM's own spans, without the root.
    pub kept: u32,
    /// Those that came after the request had reached its limit.
    pub dropped: u32,
    /// The tree is a run of the profiler.
    pub profiled: bool,
    /// The profiler has left calls out for its limit on spans.
    pub truncated: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SpanTree {
    /// First, for `peek_counts`.
    pub counts: Counts,
    /// On the [`crate::monotonic_nanos`] clock.
    pub began: u64,
    pub names: Vec<Name>,
    /// The first is the root.
    pub spans: Vec<Span>,
    pub details: std::collections::BTreeMap<SpanId, Details>,
    pub errors: Vec<RequestError>,
}

impl SpanTree {
    pub fn encode(&self) -> Vec<u8> {
        let out = Vec::with_capacity(1024 + self.spans.len() * 32);
        postcard::to_extend(self, out).expect("a vector takes anything")
    }

    /// In the result every id is in range, parents come before their children, and no span ends
    /// before it starts.
    pub fn decode(bytes: &[u8]) -> Result<Self, Violation> {
        let tree = postcard::from_bytes::<Self>(bytes).ok();
        (tree.filter(Self::is_sound)).ok_or(Violation::Sequence("malformed spans"))
    }

    /// Reads only the first few bytes. Zeros if those are unsound.
    pub fn peek_counts(bytes: &[u8]) -> Counts {
        let counts = postcard::from_bytes::<Counts>(bytes).ok();
        (counts.filter(|counts| counts.kept <= MAX_APM_SPANS)).unwrap_or_default()
    }

    fn is_sound(&self) -> bool {
        let is_sound = |(index, span): (usize, &Span)| {
            span.parent.max(span.apm_parent).index() < index.max(1)
                && self.spans[span.apm_parent.index()].kind.is_apm()
                && (span.name.0 as usize) < self.names.len()
                && span.start <= span.end
        };
        (self.counts.kept as usize) < self.spans.len()
            && self.spans.iter().enumerate().all(is_sound)
            && (self.details.keys()).all(|id| id.index() < self.spans.len())
    }

    pub fn name_of(&self, span: &Span) -> &Name {
        &self.names[span.name.0 as usize]
    }
}

/// Makes text from bytes in any encoding.
pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// The same in at most `limit` bytes, which include the mark of a cut.
pub fn shorten(bytes: &[u8], limit: usize) -> String {
    const MARK: &str = "…(truncated)";
    let mut text = text(&bytes[..bytes.len().min(limit.saturating_add(1))]);
    if text.len() > limit {
        let end = (0..=limit.saturating_sub(MARK.len())).rfind(|&end| text.is_char_boundary(end));
        text.replace_range(end.unwrap_or(0).., MARK);
    }
    text
}
