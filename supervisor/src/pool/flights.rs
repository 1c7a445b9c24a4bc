//! Every request between its submission and the end of its script.

use std::collections::VecDeque;

use shm_proto::Violation;
use shm_proto::channel::Remote;
use shm_proto::frame::{Output, Progress, WINDOW, cost};
use shm_proto::queue::{Claim, Feedback, Publisher, Ticket};
use slab::Slab;
use tokio::sync::{mpsc, oneshot};

use crate::php::Upload;

/// Why a request's script will deliver no more.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    WorkerLost,
    /// The script is past its deadline, and does not react to the interrupt.
    Stuck,
}

pub type Delivery = Result<Output, Failure>;

/// The first delivery, and the way to the others if there are any. Most responses are one frame.
pub(super) type Opening = (Delivery, Option<mpsc::UnboundedReceiver<Delivery>>);

pub struct Submission {
    pub encoded: Vec<u8>,
    /// A body too large to be part of `encoded`.
    pub upload: Option<Upload>,
    /// Whether the script must run even if the client leaves first.
    pub has_effects: bool,
}

enum Recipient {
    AwaitsOpening(oneshot::Sender<Opening>),
    /// Bounded by the window, which `deliver` enforces.
    Streams(mpsc::UnboundedSender<Delivery>),
    Served,
}

impl Recipient {
    fn send(&mut self, delivery: Delivery) {
        let more = (delivery.as_ref())
            .is_ok_and(|output| matches!(output.progress, Progress::More | Progress::Flush));
        // A send fails only if the caller has gone, which `Flights::abandon` deals with.
        match std::mem::replace(self, Self::Served) {
            Self::AwaitsOpening(opening) if more => {
                let (sender, rest) = mpsc::unbounded_channel();
                *self = Self::Streams(sender);
                _ = opening.send((delivery, Some(rest)));
            }
            Self::AwaitsOpening(opening) => _ = opening.send((delivery, None)),
            Self::Streams(sender) => {
                _ = sender.send(delivery);
                if more {
                    *self = Self::Streams(sender);
                }
            }
            Self::Served => {}
        }
    }
}

struct Flight {
    serial: u64,
    /// `None` while it waits for a slot.
    ticket: Option<Ticket>,
    upload: Option<Upload>,
    has_effects: bool,
    recipient: Recipient,
    /// Known once the response streams.
    worker: Option<Remote>,
    feedback: Feedback,
    spent: u64,
}

/// Stays harmless after its flight has ended and the key has been reused.
#[derive(Clone, Copy)]
pub(super) struct FlightId {
    key: usize,
    serial: u64,
}

pub(super) struct Flights {
    pub(super) queue: Publisher,
    flights: Slab<Flight>,
    key_by_slot: Vec<usize>,
    waiting: VecDeque<(FlightId, Vec<u8>)>,
    next_serial: u64,
}

/// A grant that no response can use up.
const UNLIMITED: u64 = 1 << 62;

impl Flights {
    pub(super) fn new(queue: Publisher, slots: usize) -> Self {
        Self {
            queue,
            flights: Slab::new(),
            key_by_slot: vec![0; slots],
            waiting: VecDeque::new(),
            next_serial: 0,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.flights.is_empty()
    }

    pub(super) fn submit(
        &mut self,
        request: Submission,
        opening: oneshot::Sender<Opening>,
    ) -> FlightId {
        let serial = self.next_serial;
        self.next_serial += 1;
        let key = self.flights.insert(Flight {
            serial,
            ticket: None,
            upload: request.upload,
            has_effects: request.has_effects,
            recipient: Recipient::AwaitsOpening(opening),
            worker: None,
            feedback: Feedback::default(),
            spent: 0,
        });
        let id = FlightId { key, serial };
        self.waiting.push_back((id, request.encoded));
        self.publish_waiting();
        id
    }

    /// Moves waiting requests into free slots, oldest first.
    pub(super) fn publish_waiting(&mut self) {
        while let Some((id, encoded)) = self.waiting.front() {
            let Some(ticket) = self.queue.publish(encoded) else {
                break;
            };
            let flight = &mut self.flights[id.key];
            flight.ticket = Some(ticket);
            if flight.feedback != Feedback::default() {
                self.queue.set_feedback(ticket, flight.feedback);
            }
            self.key_by_slot[ticket.slot()] = id.key;
            self.waiting.pop_front();
        }
    }

    fn find(&mut self, id: FlightId) -> Option<&mut Flight> {
        (self.flights.get_mut(id.key)).filter(|flight| flight.serial == id.serial)
    }

    /// The key of the flight that `worker` speaks of, provided that it took that request.
    fn owned_by(&self, worker: usize, ticket: Ticket) -> Result<usize, Violation> {
        (self.key_by_slot.get(ticket.slot()).copied())
            .filter(|&key| {
                self.flights
                    .get(key)
                    .is_some_and(|f| f.ticket == Some(ticket))
            })
            .filter(|_| self.queue.claim(ticket) == Claim::TakenBy(worker))
            .ok_or(Violation::Sequence(
                "a frame names a request of another worker",
            ))
    }

    fn remove(&mut self, key: usize) -> Flight {
        let flight = self.flights.remove(key);
        match flight.ticket {
            Some(ticket) => self.queue.release(ticket),
            None => self.waiting.retain(|(id, _)| id.key != key),
        }
        flight
    }

    pub(super) fn deliver(
        &mut self,
        worker: usize,
        remote: &Remote,
        output: Output,
    ) -> Result<(), Violation> {
        let key = self.owned_by(worker, output.ticket)?;
        let flight = &mut self.flights[key];
        match output.progress {
            Progress::Done | Progress::Broken => self.remove(key).recipient.send(Ok(output)),
            Progress::Answered => flight.recipient.send(Ok(output)),
            Progress::More | Progress::Flush => {
                if flight.spent >= flight.feedback.granted + WINDOW {
                    return Err(Violation::Sequence("a response overran its window"));
                }
                flight.spent += cost(output.payload.len() - output.head_len);
                flight.worker.get_or_insert_with(|| remote.clone());
                flight.recipient.send(Ok(output));
            }
        }
        Ok(())
    }

    pub(super) fn upload(&self, worker: usize, ticket: Ticket) -> Result<Upload, Violation> {
        let upload = self.flights[self.owned_by(worker, ticket)?].upload.clone();
        upload.ok_or(Violation::Sequence(
            "a body was asked for that does not exist",
        ))
    }

    fn change_feedback(&mut self, id: FlightId, change: impl FnOnce(&mut Feedback)) {
        let Some(flight) = self.find(id) else { return };
        change(&mut flight.feedback);
        let (ticket, feedback, worker) = (flight.ticket, flight.feedback, flight.worker.clone());
        if let Some(ticket) = ticket {
            self.queue.set_feedback(ticket, feedback);
        }
        if let Some(worker) = worker {
            worker.unblock();
        }
    }

    pub(super) fn grant(&mut self, id: FlightId, cost: u64) {
        self.change_feedback(id, |feedback| feedback.granted += cost);
    }

    /// Nobody reads further output. If `client_gone`, the script is told, or never started.
    pub(super) fn abandon(&mut self, id: FlightId, client_gone: bool) {
        let Some(flight) = self.find(id) else { return };
        flight.recipient = Recipient::Served;
        let (ticket, needless) = (flight.ticket, client_gone && !flight.has_effects);
        if needless && ticket.is_none_or(|ticket| self.queue.withdraw(ticket)) {
            self.remove(id.key);
            return;
        }
        let granted = UNLIMITED;
        self.change_feedback(id, |feedback| {
            *feedback = Feedback {
                granted,
                client_gone,
            }
        });
    }

    fn ids_where(&self, matches: impl Fn(Claim) -> bool) -> Vec<FlightId> {
        let claim = |flight: &Flight| {
            flight
                .ticket
                .map_or(Claim::Offered, |t| self.queue.claim(t))
        };
        (self.flights.iter())
            .filter(|(_, flight)| matches(claim(flight)))
            .map(|(key, &Flight { serial, .. })| FlightId { key, serial })
            .collect()
    }

    /// Marks this moment, for `running_since`.
    pub(super) fn mark(&self) -> u64 {
        self.next_serial
    }

    /// How many requests from before `mark` are still running.
    pub(super) fn running_since(&self, mark: u64) -> usize {
        let running = self.ids_where(|claim| matches!(claim, Claim::TakenBy(_)));
        running.iter().filter(|id| id.serial < mark).count()
    }

    /// Answers for a worker that is still alive, and still holds its requests.
    pub(super) fn give_up_on(&mut self, worker: usize) {
        for id in self.ids_where(|claim| claim == Claim::TakenBy(worker)) {
            self.flights[id.key].recipient.send(Err(Failure::Stuck));
            self.abandon(id, true);
        }
    }

    /// Fails what no living worker holds. None of it is retried, since it may have had effects.
    pub(super) fn fail_orphans(&mut self, is_alive: impl Fn(usize) -> bool) {
        for id in self.ids_where(|claim| match claim {
            Claim::Offered => false,
            Claim::TakenBy(worker) => !is_alive(worker),
            Claim::Void => true,
        }) {
            self.remove(id.key).recipient.send(Err(Failure::WorkerLost));
        }
        // The dead worker may have been woken for a request that it never took.
        self.queue.forget_announcements();
    }

    /// Fails what has not been taken, for when no worker can be started.
    pub(super) fn fail_unstarted(&mut self) {
        self.waiting.clear();
        for id in self.ids_where(|claim| claim == Claim::Offered) {
            let ticket = self.flights[id.key].ticket;
            if ticket.is_none_or(|ticket| self.queue.withdraw(ticket)) {
                self.remove(id.key).recipient.send(Err(Failure::WorkerLost));
            }
        }
    }
}
