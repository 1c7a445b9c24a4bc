//! Async tasks that their dispatchers have given up on.

use std::time::Duration;

use shm_proto::queue::Ticket;

use super::{FlightId, Flights, Seat, Stage, find, lane};
use crate::metrics::METRICS;
use crate::pool::call::Failure;

/// A cancelled task that still runs after this long counts as stranded.
const UNWINDING_TIME: Duration = Duration::from_secs(1);

impl Flights {
    pub(in crate::pool) fn release_task(&mut self, id: FlightId) {
        if find(&mut self.flights, id).is_some() {
            self.change_feedback(id.key, |feedback| feedback.client_gone = true);
        }
    }

    /// Returns the seat of the process that has taken the task, if one has.
    pub(in crate::pool) fn cancel_task(
        &mut self,
        id: FlightId,
        now: Duration,
    ) -> Option<(usize, Ticket)> {
        let flight = find(&mut self.flights, id)?;
        if let Stage::Queued(ticket) = flight.stage
            && (lane(&mut self.lanes, flight.generation)?.queue).withdraw(ticket)
        {
            self.remove(id.key)
                .recipient
                .send(Err(Failure::ShuttingDown));
            return None;
        }
        self.notice_pickups(now);
        let flight = find(&mut self.flights, id)?;
        let Stage::Running { ticket, worker, .. } = flight.stage else {
            return None;
        };
        flight.given_up = Some(now);
        self.change_feedback(id.key, |feedback| feedback.cancelled = true);
        Some((worker, ticket))
    }

    /// When an await gave up on this task of the worker's.
    pub(in crate::pool) fn given_up(&mut self, seat: Seat, ticket: Ticket) -> Option<Duration> {
        let key = self.owned_by(seat, ticket).ok()?;
        self.flights[key].given_up
    }

    /// Counts the worker's newly stranded tasks. Returns for how long the first has ignored its
    /// cancellation, and whether the worker holds nothing but stranded tasks.
    pub(in crate::pool) fn stranded(&mut self, seat: Seat, now: Duration) -> (Duration, bool) {
        let (mut longest, mut all) = (Duration::ZERO, true);
        for key in self.keys_held_by(seat).to_vec() {
            let flight = &mut self.flights[key];
            let ignored = (flight.given_up).map_or(Duration::ZERO, |at| now.saturating_sub(at));
            if ignored >= UNWINDING_TIME && !std::mem::replace(&mut flight.cancelled, true) {
                METRICS.async_tasks_stranded_total.inc();
            }
            (longest, all) = (longest.max(ignored), all && ignored >= UNWINDING_TIME);
        }
        (longest, all)
    }
}
