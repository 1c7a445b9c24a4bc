//! How workers end: retired, recycled, or dead.

use std::time::Duration;

use shm_proto::notice::RecycleReason;

use super::{State, UNWIND_TIME, Worker, Workers};
use crate::pool::backoff::Backoff;
use crate::pool::dispatcher::Turn;

/// How many of a dead worker's requests get a log line each.
const MAX_NAMED: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Departure {
    Idle,
    /// Its own decision. Only this one puts a time limit on its requests.
    Recycle,
    OpcacheRestart,
    EndOfGeneration,
    /// One of its async tasks ignores a cancellation.
    Stranded,
}

fn count_recycle(turn: &Turn, worker: &Worker, reason: RecycleReason, memory_bytes: u64) {
    turn.rules.metrics.worker_recycles_total.inc();
    (turn
        .rules
        .metrics
        .worker_recycles_by_reason_total
        .at(reason as usize))
    .inc();
    let (worker_id, pid) = (worker.slot, worker.pid);
    let over_limit = reason == RecycleReason::MaxMemory;
    if reason == RecycleReason::Error {
        tracing::warn!(
            worker_id,
            pid,
            reason = reason.name(),
            "Worker retired after consecutive request failures"
        );
        tracing::warn!("Dead workers detected, respawning");
    } else {
        tracing::info!(
            worker_id,
            pid,
            reason = reason.name(),
            memory_bytes = over_limit.then_some(memory_bytes),
            max_memory_bytes = over_limit.then_some(turn.rules.max_memory_bytes),
            "Worker recycled"
        );
        tracing::info!(worker_id, pid, "Recycled workers detected");
    }
}

impl Workers {
    /// Takes a ready worker out of service. It exits once its requests have ended.
    pub(super) fn send_away(&mut self, turn: &Turn, seat: usize, why: Departure) {
        let Some(worker) = &mut self.seats[seat] else {
            return;
        };
        let until = turn.now + turn.rules.drain_time;
        worker.state = State::Leaving { why, until };
        match why {
            Departure::Recycle => {}
            Departure::Idle | Departure::EndOfGeneration | Departure::Stranded => {
                worker.channel.retire()
            }
            Departure::OpcacheRestart => {
                worker.channel.recycle();
                count_recycle(turn, worker, RecycleReason::Scheduled, 0);
            }
        }
        self.last_served = Some(turn.now);
        self.remember_memory(seat);
        turn.flights.lock().announce_again(self.generation);
    }

    fn remember_memory(&mut self, seat: usize) {
        if let Some(Some(worker)) = self.seats.get(seat)
            && let memory @ 1.. = worker.channel.memory()
        {
            self.former_memory.insert(worker.slot, memory);
        }
    }

    pub(super) fn on_recycling(
        &mut self,
        turn: &Turn,
        index: usize,
        reason: RecycleReason,
        memory_bytes: u64,
    ) {
        let Some(worker) = self.seats[index].as_ref().filter(|old| old.is_ready()) else {
            return;
        };
        count_recycle(turn, worker, reason, memory_bytes);
        self.vacated.insert(worker.slot);
        // A bootstrap that asks for its own recycling would otherwise be a tight loop.
        match turn.flights.lock().has_taken_any(self.seat(index)) {
            true => self.futile_starts = Backoff::default(),
            false => self.futile_starts.fail(turn.now),
        }
        self.send_away(turn, index, Departure::Recycle);
    }

    pub(in crate::pool) fn retire_all(&mut self, turn: &Turn) {
        for seat in self.seats_where(Worker::is_ready) {
            self.send_away(turn, seat, Departure::EndOfGeneration);
        }
    }

    pub(super) fn retire_idle(&mut self, turn: &Turn) {
        let surplus = self.ready().saturating_sub(self.minimum(turn));
        let has_idled = |worker: &Worker| {
            let since = worker.channel.idle_since().map(Duration::from_nanos);
            worker.is_ready() && since.is_some_and(|since| turn.now > since + turn.rules.idle_time)
        };
        // From the top, so that the ids in use stay low.
        let mut idle = self.seats_where(has_idled);
        idle.sort_by_key(|&seat| std::cmp::Reverse(self.slot_of(seat)));
        for seat in idle.into_iter().take(surplus) {
            self.send_away(turn, seat, Departure::Idle);
        }
    }

    /// Cancels what a leaving worker has not finished in time, and kills one that still stays.
    pub(super) fn hurry(&mut self, turn: &Turn, index: usize) {
        let seat = self.seat(index);
        let Some(Worker {
            state: State::Leaving { why, until },
            slot,
            pid,
            ..
        }) = &mut self.seats[index]
        else {
            return;
        };
        let mut flights = turn.flights.lock();
        let is_patient = *why != Departure::Recycle || turn.rules.is_for_tasks();
        if is_patient && flights.held_by(seat) > 0 {
            *until = turn.now + turn.rules.drain_time;
        } else if turn.now >= *until + UNWIND_TIME {
            tracing::warn!(
                worker_id = *slot,
                pid = *pid,
                "Worker process did not exit in time, killing it"
            );
            self.condemn(index);
        } else if turn.now >= *until && flights.cancel_held(seat, true) {
            tracing::warn!(
                worker_id = *slot,
                pid = *pid,
                "Drain timeout reached, cancelling the requests of a recycled worker"
            );
            self.alert(index);
        }
    }

    pub(in crate::pool) fn on_exit(
        &mut self,
        turn: &Turn,
        seat: usize,
        pid: i32,
        failure: Option<String>,
    ) {
        // What it finished writing before it died is still good.
        self.collect_from(turn, seat);
        if failure.is_none() && turn.rules.resident && seat < self.seats.len() {
            self.on_recycling(turn, seat, RecycleReason::Scheduled, 0);
        }
        self.remember_memory(seat);
        let Some(worker) = self.seats.get_mut(seat).and_then(Option::take) else {
            return;
        };
        match (failure, worker.state) {
            (Some(_), _) if worker.is_written_off => self.suspect_locks = true,
            (Some(cause), _) => self.mourn(turn, seat, &worker, pid, &cause),
            (None, State::Leaving { why, .. }) => {
                (turn.rules.metrics.workers_retired_total).inc_by(u64::from(why == Departure::Idle))
            }
            (None, State::Ready) => {
                tracing::info!(worker_id = worker.slot, pid, "Recycled workers detected")
            }
            // A bootstrap that fails has said why.
            (None, _) => {}
        }
        if !worker.is_leaving() && !worker.is_written_off {
            self.vacated.insert(worker.slot);
        }
        let mut flights = turn.flights.lock();
        flights.fail_orphans(self.generation, |seat| {
            matches!(self.seats.get(seat), Some(Some(_)))
        });
        if worker.is_ready() {
            self.last_served = Some(turn.now);
        } else if worker.pid.is_none() {
            self.failed_starts.fail(turn.now);
            self.last_served = None;
            // Where one bootstrap has failed, the others that are under way will fail too.
            let hopeful = |other: &Worker| other.is_starting() && !turn.rules.resident;
            let remaining = self.ready() + self.count(hopeful);
            flights.set_available(self.generation, remaining > 0);
        }
    }

    fn mourn(&mut self, turn: &Turn, seat: usize, worker: &Worker, pid: i32, cause: &str) {
        let mut flights = turn.flights.lock();
        let lost = flights.describe_held(self.seat(seat), MAX_NAMED);
        let (worker_id, oldest) = (worker.slot, lost.first());
        tracing::error!(
            worker_id,
            pid,
            cause,
            requests = flights.held_by(self.seat(seat)),
            request_id = oldest.map(|request| &request.id),
            method = oldest.map(|request| &request.method),
            path = oldest.map(|request| &request.path),
            "Worker process died"
        );
        for request in lost.iter().skip(1) {
            tracing::warn!(
                worker_id,
                pid,
                request_id = request.id,
                method = request.method,
                path = request.path,
                "Request lost with its worker process"
            );
        }
        tracing::warn!("Dead workers detected, respawning");
        self.suspect_locks = true;
    }
}
