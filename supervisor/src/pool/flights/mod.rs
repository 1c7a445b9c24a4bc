//! Every request between its submission and the end of its script, across all generations.

mod cancelling;
mod queueing;
mod running;
mod seats;

use std::collections::VecDeque;
use std::time::Duration;

use shm_proto::channel::Remote;
use shm_proto::queue::{Feedback, Publisher, Ticket};
use slab::Slab;

use super::Rules;
use super::call::Recipient;
use crate::admission::Admission;
use crate::metrics::Metrics;
use crate::php::Upload;
use crate::recording::{Record, Recording};
use seats::Load;
pub use seats::Running;
pub(super) use seats::Seat;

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
    /// When an await gave up on this async task.
    given_up: Option<Duration>,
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
    /// By seat.
    loads: Vec<Load>,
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
    finished: u64,
    resident: bool,
    metrics: &'static Metrics,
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
    pub(super) fn new(admission: Admission, rules: &Rules) -> Self {
        Self {
            admission,
            lanes: Vec::new(),
            flights: Slab::new(),
            waiting: VecDeque::new(),
            next_expiry: None,
            next_serial: 0,
            starts: 0,
            finished: 0,
            resident: rules.resident,
            metrics: rules.metrics,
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
        self.flights.len()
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
        self.flights
            .iter()
            .filter(|(_, flight)| !flight.recipient.is_served())
            .count()
    }

    pub(super) fn has_any_of(&mut self, generation: u64) -> bool {
        (self.seats_of(generation)).any(|seat| self.held_by(seat) > 0)
            || (self.unstarted()).any(|(_, flight)| flight.generation == generation)
    }

    /// The flights that no worker is known to have taken, with their keys.
    fn unstarted(&self) -> impl Iterator<Item = (usize, &Flight)> {
        let get = |id: &FlightId| {
            let flight = self.flights.get(id.key)?;
            (flight.serial == id.serial).then_some((id.key, flight))
        };
        let queued = self.lanes.iter().flat_map(move |lane| {
            lane.queued.iter().filter_map(get).filter(|(_, flight)| {
                flight.generation == lane.generation && matches!(flight.stage, Stage::Queued(_))
            })
        });
        queued.chain(self.waiting.iter().filter_map(get))
    }

    fn unstarted_where(&self, matches: impl Fn(&Flight) -> bool) -> Vec<usize> {
        let matching = self.unstarted().filter(|(_, flight)| matches(flight));
        matching.map(|(key, _)| key).collect()
    }

    /// A queued flight must have been withdrawn first.
    fn remove(&mut self, key: usize) -> Flight {
        let flight = self.flights.remove(key);
        let lane = lane(&mut self.lanes, flight.generation);
        match (flight.stage, lane) {
            (Stage::Waiting, _) => self.admission.stop_waiting(flight.request.body_len),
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
                    && let Stage::Running { place: known, .. } = &mut self.flights[moved].stage
                {
                    *known = place;
                }
            }
            (Stage::Running { .. }, None) => {}
        }
        flight
    }
}
