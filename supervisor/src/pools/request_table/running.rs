//! A request once a worker has it: its output, its client's departure, and the ways it is cut short.

use std::time::Duration;

use shm_proto::Violation;
use shm_proto::channel::Remote;
use shm_proto::frame::{MAX_HINTS, MAX_HINTS_HEAD, Output, Progress, Status, WINDOW, cost};
use shm_proto::queue::{Feedback, Ticket};

use super::{RequestKey, RequestTable, Running, Stage, Tracked, WorkerKey, find, lane};
use crate::pools::Upload;
use crate::pools::admission::Refusal;
use crate::pools::call::{Failure, LastOutput, Recipient};
use crate::pools::now;
use crate::telemetry::metrics::{Cancellation, Metrics};
use crate::telemetry::recording::Recording;
use crate::topics::Opened;

/// A grant that no response can use up.
const UNLIMITED: u64 = 1 << 60;

impl Tracked {
    fn count_cancellation(&mut self, cause: Cancellation, metrics: &Metrics) {
        if !std::mem::replace(&mut self.cancelled, true) {
            metrics.cancelled(cause);
        }
    }
}

impl RequestTable {
    /// The key of the entry that a worker speaks of, provided that it took that request.
    pub(super) fn owned_by(
        &mut self,
        owner: WorkerKey,
        ticket: Ticket,
    ) -> Result<usize, Violation> {
        const FOREIGN: Violation =
            Violation::Sequence("a frame names a request that is not the worker's");
        let key = *lane(&mut self.lanes, owner.generation)
            .and_then(|lane| lane.key_by_slot.get(ticket.slot()))
            .ok_or(FOREIGN)?;
        if self
            .entries
            .get(key)
            .is_some_and(|entry| entry.stage == Stage::Queued(ticket))
        {
            self.notice_pickups(now());
        }
        let entry = self
            .entries
            .get(key)
            .filter(|entry| entry.generation == owner.generation);
        match entry.ok_or(FOREIGN)?.stage {
            Stage::Running {
                ticket: taken,
                worker,
                ..
            } if (taken, worker) == (ticket, owner.index) => Ok(key),
            _ => Err(FOREIGN),
        }
    }

    /// A last frame is returned, to be passed on once the table has been unlocked.
    pub(in crate::pools) fn deliver(
        &mut self,
        owner: WorkerKey,
        remote: &Remote,
        output: Output,
        now: Duration,
    ) -> Result<Option<LastOutput>, Violation> {
        let key = self.owned_by(owner, output.ticket)?;
        let entry = &mut self.entries[key];
        if output.status == Status::TimedOut {
            entry.count_cancellation(Cancellation::Timeout, self.metrics);
        }
        let opened = entry.opened.take();
        match output.progress {
            Progress::Done | Progress::Broken => {
                let entry = self.remove(key);
                if self.resident {
                    self.count_finished(owner, &entry, now);
                }
                return Ok(Some(LastOutput {
                    recipient: entry.recipient,
                    _request: entry.request,
                    output,
                    opened,
                }));
            }
            Progress::Answered => entry.recipient.send_with(Ok(output), opened),
            Progress::Hints => {
                entry.hints = entry.hints.saturating_add(1);
                let is_bounded = entry.hints <= MAX_HINTS && output.payload.len() <= MAX_HINTS_HEAD;
                if !is_bounded || entry.remote.is_some() {
                    return Err(Violation::Sequence("early hints are too many or too late"));
                }
                entry.recipient.send_with(Ok(output), opened);
            }
            Progress::More | Progress::Flush => {
                if entry.spent >= entry.feedback.granted + WINDOW {
                    return Err(Violation::Sequence("a response overran its window"));
                }
                entry.spent += cost(output.payload.len() - output.head_len);
                entry.remote.get_or_insert_with(|| remote.clone());
                entry.recipient.send_with(Ok(output), opened);
            }
        }
        Ok(None)
    }

    fn count_finished(&mut self, owner: WorkerKey, entry: &Tracked, now: Duration) {
        self.finished += 1;
        // No handler has run for a request that was needless.
        if !entry.feedback.needless
            && let Some(lane) = lane(&mut self.lanes, owner.generation)
        {
            lane.loads[owner.index].finished += 1;
            self.metrics.worker_requests_handled_total.inc();
            self.metrics.worker_soft_resets_total.inc();
            (self.metrics.worker_request_duration_us).observe(entry.age(now).as_micros() as f64);
        }
    }

    /// It goes to the request's caller with the next output, or is dropped with the request.
    pub(in crate::pools) fn hand_over(
        &mut self,
        owner: WorkerKey,
        ticket: Ticket,
        opened: Opened,
    ) -> Result<(), Violation> {
        let key = self.owned_by(owner, ticket)?;
        self.entries[key].opened = Some(opened.into());
        Ok(())
    }

    pub(in crate::pools) fn upload(
        &mut self,
        owner: WorkerKey,
        ticket: Ticket,
    ) -> Result<Upload, Violation> {
        let key = self.owned_by(owner, ticket)?;
        (self.entries[key].request.upload.clone()).ok_or(Violation::Sequence(
            "a body was asked for that does not exist",
        ))
    }

    pub(in crate::pools) fn recording(
        &mut self,
        owner: WorkerKey,
        ticket: Ticket,
    ) -> Result<Option<Recording>, Violation> {
        let key = self.owned_by(owner, ticket)?;
        Ok(self.entries[key].request.recording.clone())
    }

    pub(super) fn change_feedback(&mut self, key: usize, change: impl FnOnce(&mut Feedback)) {
        let entry = &mut self.entries[key];
        change(&mut entry.feedback);
        if let Stage::Queued(ticket) | Stage::Running { ticket, .. } = entry.stage
            && let Some(lane) = lane(&mut self.lanes, entry.generation)
        {
            lane.queue.set_feedback(ticket, entry.feedback);
        }
        if let Some(remote) = &entry.remote {
            remote.unblock();
        }
    }

    pub(in crate::pools) fn grant(&mut self, id: RequestKey, cost: u64) {
        if find(&mut self.entries, id).is_some() {
            self.change_feedback(id.key, |feedback| feedback.granted += cost);
        }
    }

    pub(in crate::pools) fn mark_endless(&mut self, id: RequestKey) {
        if let Some(entry) = find(&mut self.entries, id) {
            entry.endless = true;
        }
    }

    /// Nobody reads further output. If `client_gone`, the script is told, or never started.
    pub(in crate::pools) fn abandon(&mut self, id: RequestKey, client_gone: bool) {
        self.notice_pickups(now());
        let Some(entry) = find(&mut self.entries, id) else {
            return;
        };
        let unanswered = !entry.recipient.is_served() && entry.remote.is_none();
        // The HTTP side counts a client that leaves before its answer.
        entry.cancelled |= unanswered;
        entry.recipient = Recipient::Served;
        let needless = matches!(entry.stage, Stage::Queued(_)) && !entry.request.has_effects;
        match entry.stage {
            Stage::Waiting => return drop(self.remove(id.key)),
            Stage::Running { .. } if unanswered => {
                let age = now().saturating_sub(entry.arrived);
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

    /// Answers for a script that goes on, and drops its further output.
    fn cut_off(&mut self, key: usize, failure: Failure) {
        self.entries[key].recipient.send(Err(failure));
        self.change_feedback(key, |feedback| feedback.granted = UNLIMITED);
    }

    /// Answers for a script that does not come back. Returns it, if that was still necessary.
    pub(in crate::pools) fn give_up_on(
        &mut self,
        owner: WorkerKey,
        ticket: Ticket,
    ) -> Option<Running> {
        let key = self.owned_by(owner, ticket).ok()?;
        let entry = Some(&mut self.entries[key]).filter(|it| !it.recipient.is_served())?;
        entry.count_cancellation(Cancellation::Timeout, self.metrics);
        self.cut_off(key, Failure::Stuck);
        self.entries[key].describe(now())
    }

    /// Cancels the generation's event streams, or all of its requests. Returns the indexes of the
    /// workers that must now be alerted.
    pub(in crate::pools) fn cancel(&mut self, generation: u64, everything: bool) -> Vec<usize> {
        if everything {
            self.refuse_where(Refusal::ShuttingDown, |entry| {
                entry.generation == generation
            });
            self.notice_pickups(now());
        }
        let owners = self.workers_of(generation);
        let affected = owners.filter(|&owner| self.cancel_held(owner, everything));
        affected.map(|owner| owner.index).collect()
    }

    /// The same for one worker. Returns whether it must be alerted.
    pub(in crate::pools) fn cancel_held(&mut self, owner: WorkerKey, everything: bool) -> bool {
        let is_due = |entry: &Tracked| !entry.feedback.cancelled && (everything || entry.endless);
        let held = self.keys_held_by(owner).iter().copied();
        let due: Vec<_> = held.filter(|&key| is_due(&self.entries[key])).collect();
        for &key in &due {
            self.entries[key].count_cancellation(Cancellation::Shutdown, self.metrics);
            self.change_feedback(key, |feedback| feedback.cancelled = true);
            // An event stream ends cleanly with its script. A download must not look whole.
            if !self.entries[key].endless {
                self.cut_off(key, Failure::CutOff);
            }
        }
        !due.is_empty()
    }

    pub(super) fn lose(&mut self, key: usize) {
        let mut entry = self.remove(key);
        entry.request.record(|record| record.lost = true);
        self.metrics
            .dropped_requests_total
            .inc_by(u64::from(!entry.recipient.is_served()));
        entry.recipient.send(Err(Failure::Lost));
    }

    /// Fails what no living worker holds. None of it is retried, since it may have had effects.
    pub(in crate::pools) fn fail_orphans(
        &mut self,
        generation: u64,
        is_alive: impl Fn(usize) -> bool,
    ) {
        self.notice_pickups(now());
        for owner in (self.workers_of(generation)).filter(|owner| !is_alive(owner.index)) {
            while let Some(&key) = self.keys_held_by(owner).last() {
                self.lose(key);
            }
        }
        self.announce_again(generation);
    }
}
