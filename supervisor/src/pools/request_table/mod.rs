//! Every request between its submission and the end of its script, across all generations.

mod cancelling;
mod held;
mod queueing;
mod running;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use shm_proto::channel::Remote;
use shm_proto::queue::{Feedback, Publisher, Ticket};
use slab::Slab;

use super::call::Recipient;
use crate::pools::Upload;
use crate::pools::admission::Admission;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::recording::{Record, Recording};
use crate::topics::Opened;
use held::Load;
pub use held::Running;
pub(super) use held::WorkerKey;

pub struct Submission {
    pub encoded: Vec<u8>,
    pub body_len: u64,
    /// A body too large to be part of `encoded`.
    pub upload: Option<Upload>,
    /// Whether the script must run even if the client leaves first.
    pub has_effects: bool,
    pub recording: Option<Recording>,
}

impl Submission {
    fn record(&self, note: impl FnOnce(&mut Record)) {
        if let Some(recording) = &self.recording {
            note(&mut recording.record());
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Waiting,
    /// As far as we have seen. A worker takes a request without telling.
    Queued(Ticket),
    Running {
        ticket: Ticket,
        worker: usize,
        /// Its index among the requests that the worker holds.
        place: usize,
        since: Duration,
    },
}

struct Tracked {
    serial: u64,
    generation: u64,
    request: Submission,
    stage: Stage,
    arrived: Duration,
    /// For the pickup, not for the script.
    deadline: Duration,
    /// The pool's count of starts on arrival, if the request was given the full budget.
    starts_on_arrival: Option<u64>,
    recipient: Recipient,
    opened: Option<Arc<Opened>>,
    /// Known once the response streams.
    remote: Option<Remote>,
    feedback: Feedback,
    spent: u64,
    hints: u8,
    endless: bool,
    /// Whether it has been counted as cancelled.
    cancelled: bool,
    /// When an await gave up on this async task.
    given_up: Option<Duration>,
}

/// Stays harmless after its entry has ended and the key has been reused.
#[derive(Clone, Copy)]
pub(super) struct RequestKey {
    key: usize,
    serial: u64,
}

/// One generation's queue.
struct Lane {
    generation: u64,
    queue: Publisher,
    key_by_slot: Vec<usize>,
    /// In the queue's order. It may name entries that have ended.
    queued: VecDeque<RequestKey>,
    /// By worker index.
    loads: Vec<Load>,
    /// False while no worker can be started.
    available: bool,
}

pub(super) struct RequestTable {
    pub(super) admission: Admission,
    lanes: Vec<Lane>,
    entries: Slab<Tracked>,
    /// In order of arrival. It may name entries that have ended.
    waiting: VecDeque<RequestKey>,
    /// No deadline is earlier than this.
    next_expiry: Option<Duration>,
    next_serial: u64,
    starts: u64,
    finished: u64,
    resident: bool,
    metrics: &'static Metrics,
}

fn lane(lanes: &mut [Lane], generation: u64) -> Option<&mut Lane> {
    lanes.iter_mut().find(|lane| lane.generation == generation)
}

fn find(entries: &mut Slab<Tracked>, id: RequestKey) -> Option<&mut Tracked> {
    entries
        .get_mut(id.key)
        .filter(|entry| entry.serial == id.serial)
}

impl RequestTable {
    pub(super) fn new(admission: Admission, resident: bool, metrics: &'static Metrics) -> Self {
        Self {
            admission,
            lanes: Vec::new(),
            entries: Slab::new(),
            waiting: VecDeque::new(),
            next_expiry: None,
            next_serial: 0,
            starts: 0,
            finished: 0,
            resident,
            metrics,
        }
    }

    pub(super) fn open_lane(&mut self, generation: u64, queue: Publisher, slots: usize) {
        let (key_by_slot, queued) = (vec![0; slots], VecDeque::new());
        self.lanes.push(Lane {
            generation,
            queue,
            key_by_slot,
            queued,
            loads: Vec::new(),
            available: true,
        });
    }

    /// Call it once the generation's workers are gone.
    pub(super) fn close_lane(&mut self, generation: u64) {
        self.set_available(generation, false);
        self.fail_orphans(generation, |_| false);
        self.lanes.retain(|lane| lane.generation != generation);
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn submitted(&self) -> u64 {
        self.next_serial
    }

    pub(super) fn starts(&self) -> u64 {
        self.starts
    }

    pub(super) fn finished(&self) -> u64 {
        self.finished
    }

    pub(super) fn unanswered(&self) -> usize {
        self.entries
            .iter()
            .filter(|(_, entry)| !entry.recipient.is_served())
            .count()
    }

    pub(super) fn has_any_of(&mut self, generation: u64) -> bool {
        (self.workers_of(generation)).any(|owner| self.held_by(owner) > 0)
            || (self.unstarted()).any(|(_, entry)| entry.generation == generation)
    }

    /// The entries that no worker is known to have taken, with their keys.
    fn unstarted(&self) -> impl Iterator<Item = (usize, &Tracked)> {
        let get = |id: &RequestKey| {
            let entry = self.entries.get(id.key)?;
            (entry.serial == id.serial).then_some((id.key, entry))
        };
        let queued = self.lanes.iter().flat_map(move |lane| {
            lane.queued.iter().filter_map(get).filter(|(_, entry)| {
                entry.generation == lane.generation && matches!(entry.stage, Stage::Queued(_))
            })
        });
        queued.chain(self.waiting.iter().filter_map(get))
    }

    fn unstarted_where(&self, matches: impl Fn(&Tracked) -> bool) -> Vec<usize> {
        let matching = self.unstarted().filter(|(_, entry)| matches(entry));
        matching.map(|(key, _)| key).collect()
    }

    /// A queued entry must have been withdrawn first.
    fn remove(&mut self, key: usize) -> Tracked {
        let entry = self.entries.remove(key);
        let lane = lane(&mut self.lanes, entry.generation);
        match (entry.stage, lane) {
            (Stage::Waiting, _) => self.admission.stop_waiting(entry.request.body_len),
            (Stage::Queued(ticket), lane) => {
                self.admission.queued -= 1;
                lane.into_iter().for_each(|lane| lane.queue.release(ticket));
            }
            (
                Stage::Running {
                    ticket,
                    worker,
                    place,
                    ..
                },
                Some(lane),
            ) => {
                lane.queue.release(ticket);
                let held = &mut lane.loads[worker].held;
                held.swap_remove(place);
                if let Some(&moved) = held.get(place)
                    && let Stage::Running { place: known, .. } = &mut self.entries[moved].stage
                {
                    *known = place;
                }
            }
            (Stage::Running { .. }, None) => {}
        }
        entry
    }
}
