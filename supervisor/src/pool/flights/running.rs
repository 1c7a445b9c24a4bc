//! A request once a worker has it: its output, its client's departure, and the ways it is cut short.

use std::time::Duration;

use shm_proto::Violation;
use shm_proto::channel::Remote;
use shm_proto::frame::{Output, Progress, Status, WINDOW, cost};
use shm_proto::queue::{Feedback, Ticket};

use super::{Flight, FlightId, Flights, Running, Seat, Stage, find, lane};
use crate::admission::Refusal;
use crate::metrics::{Cancellation, Metrics};
use crate::php::Upload;
use crate::pool::call::{Failure, Recipient};
use crate::pool::now;
use crate::recording::Recording;

/// A grant that no response can use up.
const UNLIMITED: u64 = 1 << 60;

impl Flight {
    fn count_cancellation(&mut self, cause: Cancellation, metrics: &Metrics) {
        if !std::mem::replace(&mut self.cancelled, true) {
            metrics.cancelled(cause);
        }
    }
}

impl Flights {
    /// The key of the flight that a worker speaks of, provided that it took that request.
    pub(super) fn owned_by(&mut self, seat: Seat, ticket: Ticket) -> Result<usize, Violation> {
        const FOREIGN: Violation =
            Violation::Sequence("a frame names a request that is not the worker's");
        let key = *lane(&mut self.lanes, seat.generation)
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
            .filter(|flight| flight.generation == seat.generation);
        match flight.ok_or(FOREIGN)?.stage {
            Stage::Running {
                ticket: taken,
                worker,
                ..
            } if (taken, worker) == (ticket, seat.index) => Ok(key),
            _ => Err(FOREIGN),
        }
    }

    pub(in crate::pool) fn deliver(
        &mut self,
        seat: Seat,
        remote: &Remote,
        output: Output,
        now: Duration,
    ) -> Result<(), Violation> {
        let key = self.owned_by(seat, output.ticket)?;
        let flight = &mut self.flights[key];
        if output.status == Status::TimedOut {
            flight.count_cancellation(Cancellation::Timeout, self.metrics);
        }
        match output.progress {
            Progress::Done | Progress::Broken => {
                let mut flight = self.remove(key);
                flight.recipient.send(Ok(output));
                if self.resident {
                    self.count_finished(seat, &flight, now);
                }
            }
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

    fn count_finished(&mut self, seat: Seat, flight: &Flight, now: Duration) {
        self.finished += 1;
        // No handler has run for a request that was needless.
        if !flight.feedback.needless
            && let Some(lane) = lane(&mut self.lanes, seat.generation)
        {
            lane.loads[seat.index].finished += 1;
            self.metrics.worker_requests_handled_total.inc();
            self.metrics.worker_soft_resets_total.inc();
            (self.metrics.worker_request_duration_us).observe(flight.age(now).as_micros() as f64);
        }
    }

    pub(in crate::pool) fn upload(
        &mut self,
        seat: Seat,
        ticket: Ticket,
    ) -> Result<Upload, Violation> {
        let key = self.owned_by(seat, ticket)?;
        (self.flights[key].request.upload.clone()).ok_or(Violation::Sequence(
            "a body was asked for that does not exist",
        ))
    }

    pub(in crate::pool) fn recording(
        &mut self,
        seat: Seat,
        ticket: Ticket,
    ) -> Result<Option<Recording>, Violation> {
        let key = self.owned_by(seat, ticket)?;
        Ok(self.flights[key].request.recording.clone())
    }

    pub(super) fn change_feedback(&mut self, key: usize, change: impl FnOnce(&mut Feedback)) {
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
            Stage::Running { .. } if unanswered => {
                let age = now().saturating_sub(flight.arrived);
                self.count_abandoned_work(age)
            }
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

    /// Answers for a script that does not come back. Returns it, if that was still necessary.
    pub(in crate::pool) fn give_up_on(&mut self, seat: Seat, ticket: Ticket) -> Option<Running> {
        let key = self.owned_by(seat, ticket).ok()?;
        let flight = Some(&mut self.flights[key]).filter(|it| !it.recipient.is_served())?;
        flight.count_cancellation(Cancellation::Timeout, self.metrics);
        self.cut_off(key, Failure::Stuck);
        self.flights[key].describe(now())
    }

    /// Cancels the generation's event streams, or all of its requests. Returns the seats of the
    /// workers that must now be alerted.
    pub(in crate::pool) fn cancel(&mut self, generation: u64, everything: bool) -> Vec<usize> {
        if everything {
            self.refuse_where(Refusal::ShuttingDown, |flight| {
                flight.generation == generation
            });
            self.notice_pickups(now());
        }
        let seats = self.seats_of(generation);
        let affected = seats.filter(|&seat| self.cancel_held(seat, everything));
        affected.map(|seat| seat.index).collect()
    }

    /// The same for one worker. Returns whether it must be alerted.
    pub(in crate::pool) fn cancel_held(&mut self, seat: Seat, everything: bool) -> bool {
        let is_due = |flight: &Flight| !flight.feedback.cancelled && (everything || flight.endless);
        let held = self.keys_held_by(seat).iter().copied();
        let due: Vec<_> = held.filter(|&key| is_due(&self.flights[key])).collect();
        for &key in &due {
            self.flights[key].count_cancellation(Cancellation::Shutdown, self.metrics);
            self.change_feedback(key, |feedback| feedback.cancelled = true);
            // An event stream ends cleanly with its script. A download must not look whole.
            if !self.flights[key].endless {
                self.cut_off(key, Failure::ShuttingDown);
            }
        }
        !due.is_empty()
    }

    pub(super) fn lose(&mut self, key: usize) {
        let mut flight = self.remove(key);
        flight.request.record(|record| record.lost = true);
        self.metrics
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
        for seat in (self.seats_of(generation)).filter(|seat| !is_alive(seat.index)) {
            while let Some(&key) = self.keys_held_by(seat).last() {
                self.lose(key);
            }
        }
        self.announce_again(generation);
    }
}
