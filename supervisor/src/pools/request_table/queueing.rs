//! A request's way from its arrival to a worker, or to a refusal.

use std::time::Duration;

use shm_proto::queue::{Claim, Feedback, Ticket};

use super::{Lane, RequestKey, RequestTable, Stage, Submission, Tracked, find, lane};
use crate::pools::admission::Refusal;
use crate::pools::call::Failure;
use crate::pools::inbox::Newcomer;

impl RequestTable {
    /// The recipient is told of a refusal too.
    pub(in crate::pools) fn submit(&mut self, arrival: Newcomer) -> Result<RequestKey, Failure> {
        let Newcomer {
            generation,
            request,
            mut recipient,
            time: now,
        } = arrival;
        let stage = (self.admit(generation, &request, now))
            .map_err(|reason| self.count_refusal(&request, reason))
            .inspect_err(|&failure| recipient.send(Err(failure)))?;
        let (budget, deadline) = (&self.admission.budget, now + self.admission.patience());
        self.next_expiry = Some(self.next_expiry.map_or(deadline, |next| next.min(deadline)));
        let serial = self.next_serial;
        self.next_serial += 1;
        let key = self.entries.insert(Tracked {
            serial,
            generation,
            request,
            stage: Stage::Waiting,
            arrived: now,
            deadline,
            starts_on_arrival: (budget.current() == budget.ceiling()).then_some(self.starts),
            recipient,
            opened: None,
            remote: None,
            feedback: Feedback::default(),
            spent: 0,
            hints: 0,
            endless: false,
            cancelled: false,
            given_up: None,
        });
        let id = RequestKey { key, serial };
        match stage {
            Some(ticket) => self.mark_queued(id, ticket),
            None => self.waiting.push_back(id),
        }
        Ok(id)
    }

    /// `None` if it has to wait for a place in the queue.
    fn admit(
        &mut self,
        generation: u64,
        request: &Submission,
        now: Duration,
    ) -> Result<Option<Ticket>, Refusal> {
        if !lane(&mut self.lanes, generation).is_some_and(|lane| lane.available) {
            return Err(Refusal::PoolUnavailable);
        }
        if !self.admission.has_free_slot() {
            self.advance(now);
        }
        let ticket = match self.waiting.is_empty() {
            true => self.offer(generation, &request.encoded),
            false => None,
        };
        if ticket.is_none() {
            self.admission.start_waiting(request.body_len)?;
        }
        Ok(ticket)
    }

    fn offer(&mut self, generation: u64, encoded: &[u8]) -> Option<Ticket> {
        let lane = lane(&mut self.lanes, generation).filter(|_| self.admission.has_free_slot())?;
        lane.queue.publish(encoded)
    }

    fn mark_queued(&mut self, id: RequestKey, ticket: Ticket) {
        let entry = &mut self.entries[id.key];
        entry.stage = Stage::Queued(ticket);
        self.admission.queued += 1;
        if let Some(lane) = lane(&mut self.lanes, entry.generation) {
            lane.key_by_slot[ticket.slot()] = id.key;
            lane.queued.push_back(id);
            if entry.feedback != Feedback::default() {
                lane.queue.set_feedback(ticket, entry.feedback);
            }
        }
    }

    /// Learns of pickups, and gives the slots that they freed to those who wait, oldest first.
    pub(in crate::pools) fn advance(&mut self, now: Duration) {
        for lane in &self.lanes {
            lane.queue.report_pickups(!self.waiting.is_empty());
        }
        self.notice_pickups(now);
        while let Some(&id) = self.waiting.front() {
            if let Some(entry) = find(&mut self.entries, id) {
                let (generation, encoded) =
                    (entry.generation, std::mem::take(&mut entry.request.encoded));
                let ticket = self.offer(generation, &encoded);
                let request = &mut self.entries[id.key].request;
                request.encoded = encoded;
                let Some(ticket) = ticket else { break };
                self.admission.stop_waiting(request.body_len);
                self.mark_queued(id, ticket);
            }
            self.waiting.pop_front();
        }
    }

    /// Workers take requests in order, so only the front of each lane can have changed.
    pub(super) fn notice_pickups(&mut self, now: Duration) {
        for index in 0..self.lanes.len() {
            while let Some(&id) = self.lanes[index].queued.front() {
                let Lane {
                    generation,
                    queue,
                    loads,
                    ..
                } = &mut self.lanes[index];
                if let Some(entry) = find(&mut self.entries, id)
                    && entry.generation == *generation
                    && let Stage::Queued(ticket) = entry.stage
                {
                    match queue.claim(ticket) {
                        Claim::Offered => break,
                        Claim::TakenBy(worker) if worker < loads.len() => {
                            let stated = Duration::from_nanos(queue.pickup_time(ticket));
                            let since = if stated < entry.arrived {
                                now
                            } else {
                                stated.min(now)
                            };
                            entry.stage = Stage::Running {
                                ticket,
                                worker,
                                place: loads[worker].held.len(),
                                since,
                            };
                            loads[worker].held.push(id.key);
                            self.count_pickup(id.key, since);
                        }
                        Claim::TakenBy(_) | Claim::Void => self.lose(id.key),
                    }
                }
                self.lanes[index].queued.pop_front();
            }
        }
    }

    fn count_pickup(&mut self, key: usize, since: Duration) {
        let entry = &self.entries[key];
        self.admission.queued -= 1;
        let wait = since.saturating_sub(entry.arrived);
        self.metrics.queue_wait_us.observe(wait.as_micros() as f64);
        (entry.request).record(|record| record.queue_wait = Some(wait));
        if !entry.feedback.needless {
            self.starts += 1;
            self.admission.budget.count_start();
        }
        if entry.feedback.client_gone {
            self.count_abandoned_work(wait);
        }
    }

    pub(super) fn count_abandoned_work(&mut self, age: Duration) {
        self.metrics.abandoned_work_total.inc();
        self.admission.budget.count_abandoned(age);
    }

    fn count_refusal(&mut self, request: &Submission, reason: Refusal) -> Failure {
        request.record(|record| record.refusal = Some(reason));
        self.metrics
            .admission_refused_total
            .at(reason as usize)
            .inc();
        self.admission.shedding.count(reason);
        match reason {
            Refusal::ShuttingDown => Failure::ShuttingDown,
            Refusal::PoolUnavailable if self.resident => Failure::NotBooted,
            Refusal::PoolUnavailable => Failure::NoWorker,
            _ => Failure::Overloaded,
        }
    }

    /// Refuses each matching request that no worker has taken, or ever will now.
    pub(super) fn refuse_where(&mut self, reason: Refusal, matches: impl Fn(&Tracked) -> bool) {
        for key in self.unstarted_where(matches) {
            let entry = &self.entries[key];
            let withdrawn = match entry.stage {
                Stage::Waiting => true,
                Stage::Queued(ticket) => lane(&mut self.lanes, entry.generation)
                    .is_some_and(|lane| lane.queue.withdraw(ticket)),
                Stage::Running { .. } => false,
            };
            if withdrawn
                && let mut entry = self.remove(key)
                && !entry.recipient.is_served()
            {
                if reason == Refusal::WaitTimeout && entry.starts_on_arrival == Some(self.starts) {
                    self.metrics.admission_wait_wasted_total.inc();
                }
                entry
                    .recipient
                    .send(Err(self.count_refusal(&entry.request, reason)));
            }
        }
    }

    /// Requests with effects keep their deadline, since they are worth running without a client.
    pub(in crate::pools) fn adapt_budget(&mut self, now: Duration) {
        if self.admission.budget.look(self.admission.queued == 0) {
            let budget = self.admission.budget.current();
            for key in self.unstarted_where(|entry| !entry.request.has_effects) {
                let entry = &mut self.entries[key];
                entry.deadline = entry.deadline.min(entry.arrived + budget);
            }
            self.next_expiry = Some(now);
        }
    }

    /// Answers those whose deadline has passed. Returns when to call it again.
    pub(in crate::pools) fn expire(&mut self, now: Duration) -> Option<Duration> {
        if self.next_expiry.is_some_and(|next| next <= now) {
            self.notice_pickups(now);
            self.refuse_where(Refusal::WaitTimeout, |entry| entry.deadline <= now);
            self.next_expiry = self.unstarted().map(|(_, entry)| entry.deadline).min();
        }
        self.next_expiry
    }

    /// Moves the requests that no worker has taken to another generation of the same release.
    pub(in crate::pools) fn transfer(&mut self, from: u64, to: u64) {
        let mut keys = self.unstarted_where(|entry| entry.generation == from);
        keys.sort_by_key(|&key| std::cmp::Reverse(self.entries[key].serial));
        for key in keys {
            let entry = &mut self.entries[key];
            match (entry.stage, lane(&mut self.lanes, from)) {
                (Stage::Waiting, _) => {}
                (Stage::Queued(ticket), Some(lane)) if lane.queue.withdraw(ticket) => {
                    lane.queue.release(ticket);
                    // It is older than any that wait, so it gets back the slot that it frees.
                    entry.stage = Stage::Waiting;
                    self.admission.return_to_waiting(entry.request.body_len);
                    self.waiting.push_front(RequestKey {
                        key,
                        serial: entry.serial,
                    });
                }
                _ => continue,
            }
            entry.generation = to;
        }
    }

    /// While a generation can start no worker, its requests are refused instead of left to wait.
    pub(in crate::pools) fn set_available(&mut self, generation: u64, available: bool) {
        if let Some(lane) = lane(&mut self.lanes, generation) {
            lane.available = available;
        }
        if !available {
            self.refuse_where(Refusal::PoolUnavailable, |entry| {
                entry.generation == generation
            });
        }
    }

    /// How many of the generation's workers to wake.
    pub(in crate::pools) fn announce(&mut self, generation: u64) -> usize {
        lane(&mut self.lanes, generation).map_or(0, |lane| lane.queue.announce())
    }

    /// Whether the generation's queue has a request that no worker has taken.
    pub(in crate::pools) fn has_offers(&mut self, generation: u64) -> bool {
        lane(&mut self.lanes, generation).is_some_and(|lane| lane.queue.has_offers())
    }

    pub(in crate::pools) fn expect_more(&self, is_expected: bool) {
        (self.lanes.iter()).for_each(|lane| lane.queue.expect_more(is_expected));
    }

    /// For when a worker has gone that may have been woken for a request that it never took.
    pub(in crate::pools) fn announce_again(&mut self, generation: u64) {
        if let Some(lane) = lane(&mut self.lanes, generation) {
            lane.queue.forget_announcements();
        }
    }

    /// When the oldest request in the generation's queue arrived, and how many want a worker.
    pub(in crate::pools) fn backlog(&mut self, generation: u64) -> Option<(Duration, usize)> {
        let queued = &lane(&mut self.lanes, generation)?.queued;
        let oldest = find(&mut self.entries, *queued.front()?)?;
        Some((oldest.arrived, queued.len() + self.admission.waiting()))
    }
}
