//! What the clients of one server have seen so far.

use std::collections::HashSet;
use std::time::Instant;

use crate::exchange::{Manner, Received};
use crate::losses::Loss;
use crate::order::{Kind, Order, kinds};
use crate::pattern::Token;
use crate::stage::Mode;
use crate::verdict::{Verdict, header};

#[derive(Default)]
pub struct Tally {
    pub right: usize,
    pub bytes: usize,
    pub slow: usize,
    pub left: usize,
    pub compressed: usize,
    pub overlapped: usize,
    kinds: HashSet<Kind>,
    /// The right answers of the application whose spans must arrive.
    pub sampled: Vec<Token>,
    pub losses: Vec<Loss>,
    pub faults: Vec<String>,
}

impl Tally {
    pub fn note_traffic(&mut self, manner: Manner, received: &Received) {
        self.slow += usize::from(manner.is_slow());
        if let Some(head) = &received.head {
            self.compressed += usize::from(!header(head, "content-encoding").is_empty());
            self.overlapped += usize::from(header(head, "x-overlapped") == "1");
        }
    }

    pub fn note_verdict(&mut self, order: &Order, label: String, start: Instant, verdict: Verdict) {
        match verdict {
            Verdict::Right => {
                self.right += 1;
                self.bytes += order.body.len() + order.expected.body.len();
                self.kinds.insert(order.kind);
                if order.is_sampled && order.kind != Kind::File {
                    self.sampled.push(order.token);
                }
            }
            Verdict::Left => self.left += 1,
            Verdict::Lost(role, symptom) => self.losses.push(Loss {
                role,
                token: order.token,
                time: start..Instant::now(),
                label: format!("{label}: {symptom}"),
            }),
            Verdict::Wrong(symptom) => self.faults.push(format!("{label}: {symptom}")),
        }
    }

    /// Whether the traffic has had some of everything, however slow the machine is.
    pub fn is_varied(&self, mode: Mode) -> bool {
        self.kinds.len() == kinds(mode).count()
            && ![self.slow, self.left, self.compressed].contains(&0)
            && (!self.sampled.is_empty() || mode == Mode::Defaults)
            && (self.overlapped > 0 || mode != Mode::Hooks)
    }
}
