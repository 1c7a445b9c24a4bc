//! What the clients of one server have seen so far.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use test_support::Protocol;

use crate::errand::Kind;
use crate::exchange::{Manner, Received};
use crate::losses::Loss;
use crate::order::Order;
use crate::pattern::Token;
use crate::stage::{Mode, Stage};
use crate::verdict::{Verdict, header};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Count {
    Right,
    Http3,
    Compressed,
    Overlapped,
    Slow,
    Left,
    Denied,
    CacheHits,
    Purges,
    FromSnapshot,
    Edits,
    Echoes,
    Broadcasts,
    ResumedStreams,
    ClosedSockets,
}

/// The name of each in the table.
pub const COUNTS: [(&str, Count); 15] = [
    ("right answers", Count::Right),
    ("over HTTP/3", Count::Http3),
    ("compressed", Count::Compressed),
    ("overlapped", Count::Overlapped),
    ("slow clients", Count::Slow),
    ("vanished clients", Count::Left),
    ("denied by rules", Count::Denied),
    ("cache hits", Count::CacheHits),
    ("purges", Count::Purges),
    ("preset's snapshot", Count::FromSnapshot),
    ("edits", Count::Edits),
    ("echoes", Count::Echoes),
    ("broadcasts", Count::Broadcasts),
    ("resumed streams", Count::ResumedStreams),
    ("closed with 1011", Count::ClosedSockets),
];

#[derive(Default)]
pub struct Tally {
    counts: HashMap<Count, usize>,
    pub bytes: usize,
    kinds: HashSet<Kind>,
    /// The newest version of its files with which the preset has answered from a snapshot.
    pub latest_in_snapshot: u64,
    /// The right answers of the application whose spans must arrive.
    pub sampled: Vec<Token>,
    pub losses: Vec<Loss>,
    pub faults: Vec<String>,
}

impl Tally {
    pub fn add(&mut self, count: Count) {
        self.add_if(true, count);
    }

    fn add_if(&mut self, condition: bool, count: Count) {
        *self.counts.entry(count).or_default() += usize::from(condition);
    }

    pub fn count(&self, count: Count) -> usize {
        self.counts.get(&count).copied().unwrap_or(0)
    }

    pub fn note_traffic(&mut self, manner: Manner, received: &Received) {
        self.add_if(manner.is_slow(), Count::Slow);
        let Some(head) = &received.head else {
            return;
        };
        let says = |name| header(head, name);
        self.add_if(!says("content-encoding").is_empty(), Count::Compressed);
        self.add_if(says("x-overlapped") == "1", Count::Overlapped);
        self.add_if(says("cache-status").contains("hit"), Count::CacheHits);
        if let Ok(version) = says("x-snapshot").parse() {
            self.latest_in_snapshot = self.latest_in_snapshot.max(version);
            self.add(Count::FromSnapshot);
        }
    }

    pub fn note_verdict(
        &mut self,
        order: &Order,
        protocol: Protocol,
        label: String,
        start: Instant,
        verdict: Verdict,
    ) {
        match verdict {
            Verdict::Right => {
                self.add(Count::Right);
                self.add_if(protocol == Protocol::Http3, Count::Http3);
                self.add_if(order.expected.status == 403, Count::Denied);
                self.add_if(order.kind == Kind::Purge, Count::Purges);
                self.bytes += order.body.len() + order.expected.body.len();
                self.kinds.insert(order.kind);
                if order.is_sampled && order.runs_script && order.kind != Kind::Cached {
                    self.sampled.push(order.token);
                }
            }
            Verdict::Left => self.add(Count::Left),
            Verdict::Lost(role, symptom) => self.losses.push(Loss {
                role,
                token: order.token,
                earlier: None,
                can_overlap: order.tenant.can_overlap,
                time: start..Instant::now(),
                label: format!("{label}: {symptom}"),
            }),
            Verdict::Wrong(symptom) => self.faults.push(format!("{label}: {symptom}")),
        }
    }

    /// Whether the traffic has had some of everything, however slow the machine is.
    pub fn is_varied(&self, stage: &Stage) -> bool {
        let (mut kinds, mode) = (stage.tenants.iter().flat_map(|it| &it.kinds), stage.mode);
        let is_due = |count| match count {
            Count::Http3 => stage.trust.is_some(),
            Count::Overlapped => mode == Mode::Hooks,
            Count::ClosedSockets => false,
            Count::Denied | Count::CacheHits | Count::Purges => mode == Mode::Sites,
            Count::FromSnapshot | Count::Edits => mode == Mode::Sites,
            _ => true,
        };
        kinds.all(|kind| self.kinds.contains(kind))
            && (COUNTS.iter()).all(|&(_, count)| self.count(count) > 0 || !is_due(count))
            && (!self.sampled.is_empty() || mode == Mode::Defaults)
    }
}
