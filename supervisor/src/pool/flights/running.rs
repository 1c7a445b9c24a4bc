//! A request once a worker has it: its output, its client's departure, and the ways it is cut short.

use std::collections::BTreeSet;
use std::time::Duration;

use shm_proto::Violation;
use shm_proto::channel::Remote;
use shm_proto::frame::{Output, Progress, Status, WINDOW, cost};
use shm_proto::queue::{Feedback, Ticket};
use shm_proto::request::Request;

use super::{Flight, FlightId, Flights, Stage, find, lane};
use crate::admission::Refusal;
use crate::metrics::{Cancellation, METRICS};
use crate::php::Upload;
use crate::pool::call::{Failure, Recipient};
use crate::pool::now;

/// A grant that no response can use up.
const UNLIMITED: u64 = 1 << 60;

/// What operators see of a request in a worker.
pub struct Running {
    pub worker: usize,
    pub age: Duration,
    pub id: String,
    pub method: String,
    /// Without the query, which may hold secrets.
    pub path: String,
}

impl Flight {
    fn count_cancellation(&mut self, cause: Cancellation) {
        if !std::mem::replace(&mut self.cancelled, true) {
            METRICS.cancelled(cause);
        }
    }

    fn worker_in(&self, generation: u64) -> Option<usize> {
        match self.stage {
            Stage::Running { worker, .. } if self.generation == generation => Some(worker),
            _ => None,
        }
    }

    fn describe(&self, now: Duration) -> Option<Running> {
        let Stage::Running { worker, since, .. } = self.stage else {
            return None;
        };
        let head = Request::decode(&self.request.encoded).ok()?.head;
        let path = head.target.split(|&byte| byte == b'?').next()?;
        let [id, method, path] =
            [head.id, head.method, path].map(|text| String::from_utf8_lossy(text).into_owned());
        Some(Running {
            worker,
            age: now.saturating_sub(since),
            id,
            method,
            path,
        })
    }
}

impl Flights {
    /// The key of the flight that a worker speaks of, provided that it took that request.
    fn owned_by(
        &mut self,
        generation: u64,
        worker: usize,
        ticket: Ticket,
    ) -> Result<usize, Violation> {
        const FOREIGN: Violation =
            Violation::Sequence("a frame names a request that is not the worker's");
        let key = *lane(&mut self.lanes, generation)
            .and_then(|lane| lane.key_by_slot.get(ticket.slot()))
            .ok_or(FOREIGN)?;
        if self
            .flights
            .get(key)
            .is_some_and(|flight| flight.stage == Stage::Queued(ticket))
        {
            self.notice_pickups(now());
        }
        let flight = self
            .flights
            .get(key)
            .filter(|flight| flight.worker_in(generation) == Some(worker));
        match flight.ok_or(FOREIGN)?.stage {
            Stage::Running { ticket: taken, .. } if taken == ticket => Ok(key),
            _ => Err(FOREIGN),
        }
    }

    pub(in crate::pool) fn deliver(
        &mut self,
        generation: u64,
        worker: usize,
        remote: &Remote,
        output: Output,
    ) -> Result<(), Violation> {
        let key = self.owned_by(generation, worker, output.ticket)?;
        let flight = &mut self.flights[key];
        if output.status == Status::TimedOut {
            flight.count_cancellation(Cancellation::Timeout);
        }
        match output.progress {
            Progress::Done | Progress::Broken => self.remove(key).recipient.send(Ok(output)),
            Progress::Answered => flight.recipient.send(Ok(output)),
            Progress::More | Progress::Flush => {
                if flight.spent >= flight.feedback.granted + WINDOW {
                    return Err(Violation::Sequence("a response overran its window"));
                }
                flight.spent += cost(output.payload.len() - output.head_len);
                flight.remote.get_or_insert_with(|| remote.clone());
                flight.recipient.send(Ok(output));
            }
        }
        Ok(())
    }

    pub(in crate::pool) fn upload(
        &mut self,
        generation: u64,
        worker: usize,
        ticket: Ticket,
    ) -> Result<Upload, Violation> {
        let key = self.owned_by(generation, worker, ticket)?;
        (self.flights[key].request.upload.clone()).ok_or(Violation::Sequence(
            "a body was asked for that does not exist",
        ))
    }

    fn change_feedback(&mut self, key: usize, change: impl FnOnce(&mut Feedback)) {
        let flight = &mut self.flights[key];
        change(&mut flight.feedback);
        if let Stage::Queued(ticket) | Stage::Running { ticket, .. } = flight.stage
            && let Some(lane) = lane(&mut self.lanes, flight.generation)
        {
            lane.queue.set_feedback(ticket, flight.feedback);
        }
        if let Some(remote) = &flight.remote {
            remote.unblock();
        }
    }

    pub(in crate::pool) fn grant(&mut self, id: FlightId, cost: u64) {
        if find(&mut self.flights, id).is_some() {
            self.change_feedback(id.key, |feedback| feedback.granted += cost);
        }
    }

    pub(in crate::pool) fn mark_endless(&mut self, id: FlightId) {
        if let Some(flight) = find(&mut self.flights, id) {
            flight.endless = true;
        }
    }

    /// Nobody reads further output. If `client_gone`, the script is told, or never started.
    pub(in crate::pool) fn abandon(&mut self, id: FlightId, client_gone: bool) {
        self.notice_pickups(now());
        let Some(flight) = find(&mut self.flights, id) else {
            return;
        };
        let unanswered = matches!(flight.recipient, Recipient::AwaitsOpening(_));
        // The HTTP side counts a client that leaves before its answer.
        flight.cancelled |= unanswered;
        flight.recipient = Recipient::Served;
        let needless = matches!(flight.stage, Stage::Queued(_)) && !flight.request.has_effects;
        match flight.stage {
            Stage::Waiting => return drop(self.remove(id.key)),
            Stage::Running { .. } if unanswered => self.count_abandoned_work(),
            _ => {}
        }
        self.change_feedback(id.key, |feedback| {
            *feedback = Feedback {
                granted: UNLIMITED,
                client_gone,
                needless,
                ..*feedback
            }
        });
    }

    /// Answers for a script that goes on, and lets it run into the void.
    fn cut_off(&mut self, key: usize, failure: Failure) {
        self.flights[key].recipient.send(Err(failure));
        self.change_feedback(key, |feedback| feedback.granted = UNLIMITED);
    }

    /// Answers for a worker that is still alive, and still holds its request.
    pub(in crate::pool) fn give_up_on(&mut self, generation: u64, worker: usize) {
        for key in self.keys_where(|flight| {
            flight.worker_in(generation) == Some(worker) && !flight.recipient.is_served()
        }) {
            if let Some(Running {
                id, method, path, ..
            }) = self.flights[key].describe(now())
            {
                tracing::warn!(
                    worker_id = worker,
                    request_id = id,
                    method,
                    path,
                    "Request is stuck in a native call past its deadline"
                );
            }
            self.flights[key].count_cancellation(Cancellation::Timeout);
            self.cut_off(key, Failure::Stuck);
        }
    }

    /// Cancels the generation's event streams, or all of its requests. Returns the workers
    /// that must now be alerted.
    pub(in crate::pool) fn cancel(&mut self, generation: u64, everything: bool) -> BTreeSet<usize> {
        if everything {
            self.refuse_where(Refusal::ShuttingDown, |flight| {
                flight.generation == generation
            });
            self.notice_pickups(now());
        }
        let mut to_alert = BTreeSet::new();
        for key in self
            .keys_where(|flight| flight.generation == generation && (everything || flight.endless))
        {
            let flight = &mut self.flights[key];
            let Stage::Running { worker, .. } = flight.stage else {
                continue;
            };
            if !flight.feedback.cancelled {
                flight.count_cancellation(Cancellation::Shutdown);
                let endless = flight.endless;
                self.change_feedback(key, |feedback| feedback.cancelled = true);
                to_alert.insert(worker);
                // An event stream ends cleanly with its script. A download must not look whole.
                if !endless {
                    self.cut_off(key, Failure::ShuttingDown);
                }
            }
        }
        to_alert
    }

    pub(super) fn lose(&mut self, key: usize) {
        let mut flight = self.remove(key);
        METRICS
            .dropped_requests_total
            .inc_by(u64::from(!flight.recipient.is_served()));
        flight.recipient.send(Err(Failure::NoWorker));
    }

    /// Fails what no living worker holds. None of it is retried, since it may have had effects.
    pub(in crate::pool) fn fail_orphans(
        &mut self,
        generation: u64,
        is_alive: impl Fn(usize) -> bool,
    ) {
        self.notice_pickups(now());
        for key in self.keys_where(|flight| {
            flight
                .worker_in(generation)
                .is_some_and(|worker| !is_alive(worker))
        }) {
            self.lose(key);
        }
        // The dead worker may have been woken for a request that it never took.
        if let Some(lane) = lane(&mut self.lanes, generation) {
            lane.queue.forget_announcements();
        }
    }

    pub(in crate::pool) fn running(&mut self, generation: u64) -> Vec<Running> {
        let now = now();
        self.notice_pickups(now);
        let of_generation = self
            .flights
            .iter()
            .filter(|(_, flight)| flight.generation == generation);
        of_generation
            .filter_map(|(_, flight)| flight.describe(now))
            .collect()
    }
}
