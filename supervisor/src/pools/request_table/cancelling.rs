//! Async tasks that their callers have given up on.

use std::time::Duration;

use shm_proto::queue::Ticket;

use super::{RequestKey, RequestTable, Stage, WorkerKey, find, lane};
use crate::pools::call::Failure;
use crate::telemetry::metrics::Metrics;

/// A cancelled task that still runs after this long counts as stranded.
const UNWINDING_TIME: Duration = Duration::from_secs(1);

impl RequestTable {
    pub(in crate::pools) fn release_task(&mut self, id: RequestKey) {
        if find(&mut self.entries, id).is_some() {
            self.change_feedback(id.key, |feedback| feedback.client_gone = true);
        }
    }

    /// Returns the index of the process that has taken the task, if one has.
    pub(in crate::pools) fn cancel_task(
        &mut self,
        id: RequestKey,
        now: Duration,
    ) -> Option<(usize, Ticket)> {
        let entry = find(&mut self.entries, id)?;
        if let Stage::Queued(ticket) = entry.stage
            && (lane(&mut self.lanes, entry.generation)?.queue).withdraw(ticket)
        {
            self.remove(id.key)
                .recipient
                .send(Err(Failure::ShuttingDown));
            return None;
        }
        self.notice_pickups(now);
        let entry = find(&mut self.entries, id)?;
        let Stage::Running { ticket, worker, .. } = entry.stage else {
            return None;
        };
        entry.given_up = Some(now);
        self.change_feedback(id.key, |feedback| feedback.cancelled = true);
        Some((worker, ticket))
    }

    /// When an await gave up on this task of the worker's.
    pub(in crate::pools) fn given_up(
        &mut self,
        owner: WorkerKey,
        ticket: Ticket,
    ) -> Option<Duration> {
        let key = self.owned_by(owner, ticket).ok()?;
        self.entries[key].given_up
    }

    /// Counts the worker's newly stranded tasks. Returns for how long the first has ignored its
    /// cancellation, and whether the worker holds nothing but stranded tasks.
    pub(in crate::pools) fn stranded(
        &mut self,
        owner: WorkerKey,
        now: Duration,
        metrics: &Metrics,
    ) -> (Duration, bool) {
        let (mut longest, mut all) = (Duration::ZERO, true);
        for key in self.keys_held_by(owner).to_vec() {
            let entry = &mut self.entries[key];
            let ignored = (entry.given_up).map_or(Duration::ZERO, |at| now.saturating_sub(at));
            if ignored >= UNWINDING_TIME && !std::mem::replace(&mut entry.cancelled, true) {
                metrics.async_tasks_stranded_total.inc();
            }
            (longest, all) = (longest.max(ignored), all && ignored >= UNWINDING_TIME);
        }
        (longest, all)
    }
}
