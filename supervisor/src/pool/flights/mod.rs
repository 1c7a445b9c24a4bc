//! Every request between its submission and the end of its script, across all generations.

mod queueing;
mod running;

use std::collections::VecDeque;
use std::time::Duration;

use shm_proto::channel::Remote;
use shm_proto::queue::{Feedback, Publisher, Ticket};
use slab::Slab;

use super::call::Recipient;
use crate::admission::Admission;
use crate::php::Upload;
pub use running::Running;

pub struct Submission {
    pub encoded: Vec<u8>,
    pub body_len: u64,
    /// A body too large to be part of `encoded`.
    pub upload: Option<Upload>,
    /// Whether the script must run even if the client leaves first.
    pub has_effects: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Waiting,
    /// As far as we have seen. A worker takes a request without telling.
    Queued(Ticket),
    Running {
        ticket: Ticket,
        worker: usize,
        since: Duration,
    },
}

struct Flight {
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
    /// Known once the response streams.
    remote: Option<Remote>,
    feedback: Feedback,
    spent: u64,
    endless: bool,
    /// Whether it has been counted as cancelled.
    cancelled: bool,
}

/// Stays harmless after its flight has ended and the key has been reused.
#[derive(Clone, Copy)]
pub(super) struct FlightId {
    key: usize,
    serial: u64,
}

/// One generation's queue.
struct Lane {
    generation: u64,
    queue: Publisher,
    key_by_slot: Vec<usize>,
    /// In the queue's order. It may name flights that have ended.
    queued: VecDeque<FlightId>,
    /// False while no worker can be started.
    available: bool,
}

pub(super) struct Flights {
    pub(super) admission: Admission,
    lanes: Vec<Lane>,
    flights: Slab<Flight>,
    /// In order of arrival. It may name flights that have ended.
    waiting: VecDeque<FlightId>,
    /// No deadline is earlier than this.
    next_expiry: Option<Duration>,
    next_serial: u64,
    starts: u64,
}

fn lane(lanes: &mut [Lane], generation: u64) -> Option<&mut Lane> {
    lanes.iter_mut().find(|lane| lane.generation == generation)
}

fn find(flights: &mut Slab<Flight>, id: FlightId) -> Option<&mut Flight> {
    flights
        .get_mut(id.key)
        .filter(|flight| flight.serial == id.serial)
}

impl Flights {
    pub(super) fn new(admission: Admission) -> Self {
        Self {
            admission,
            lanes: Vec::new(),
            flights: Slab::new(),
            waiting: VecDeque::new(),
            next_expiry: None,
            next_serial: 0,
            starts: 0,
        }
    }

    pub(super) fn open_lane(&mut self, generation: u64, queue: Publisher, slots: usize) {
        let (key_by_slot, queued) = (vec![0; slots], VecDeque::new());
        self.lanes.push(Lane {
            generation,
            queue,
            key_by_slot,
            queued,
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
        self.flights.len()
    }

    pub(super) fn unanswered(&self) -> usize {
        self.flights
            .iter()
            .filter(|(_, flight)| !flight.recipient.is_served())
            .count()
    }

    pub(super) fn has_any_of(&self, generation: u64) -> bool {
        self.flights
            .iter()
            .any(|(_, flight)| flight.generation == generation)
    }

    fn keys_where(&self, matches: impl Fn(&Flight) -> bool) -> Vec<usize> {
        self.flights
            .iter()
            .filter(|(_, flight)| matches(flight))
            .map(|(key, _)| key)
            .collect()
    }

    /// A queued flight must have been withdrawn first.
    fn remove(&mut self, key: usize) -> Flight {
        let flight = self.flights.remove(key);
        match flight.stage {
            Stage::Waiting => self.admission.stop_waiting(flight.request.body_len),
            Stage::Queued(ticket) | Stage::Running { ticket, .. } => {
                self.admission.queued -= usize::from(flight.stage == Stage::Queued(ticket));
                if let Some(lane) = lane(&mut self.lanes, flight.generation) {
                    lane.queue.release(ticket);
                }
            }
        }
        flight
    }
}
