//! How workers end: retired, recycled, or dead.

use std::time::Duration;

use shm_proto::notice::RecycleReason;

use super::{UNWIND_TIME, Worker, WorkerState, Workers};
use crate::pools::backoff::Backoff;
use crate::pools::dispatcher::Pass;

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

fn count_recycle(pass: &Pass, worker: &Worker, reason: RecycleReason, memory_bytes: u64) {
    let metrics = pass.group.metrics;
    metrics.worker_recycles_total.inc();
    (metrics.worker_recycles_by_reason_total.at(reason as usize)).inc();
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
            max_memory_bytes = over_limit.then_some(pass.group.max_memory_bytes),
            "Worker recycled"
        );
        tracing::info!(worker_id, pid, "Recycled workers detected");
    }
}

impl Workers {
    /// Takes a ready worker out of service. It exits once its requests have ended.
    pub(super) fn send_away(&mut self, pass: &Pass, index: usize, why: Departure) {
        let Some(worker) = &mut self.list[index] else {
            return;
        };
        let until = pass.now + pass.group.drain_time;
        worker.state = WorkerState::Leaving { why, until };
        match why {
            Departure::Recycle => {}
            Departure::Idle | Departure::EndOfGeneration | Departure::Stranded => {
                worker.channel.retire()
            }
            Departure::OpcacheRestart => {
                worker.channel.recycle();
                count_recycle(pass, worker, RecycleReason::Scheduled, 0);
            }
        }
        self.last_served = Some(pass.now);
        self.remember_memory(index);
        pass.table().announce_again(self.generation);
    }

    fn remember_memory(&mut self, index: usize) {
        if let Some(Some(worker)) = self.list.get(index)
            && let memory @ 1.. = worker.channel.memory()
        {
            self.former_memory.insert(worker.slot, memory);
        }
    }

    pub(super) fn on_recycling(
        &mut self,
        pass: &Pass,
        index: usize,
        reason: RecycleReason,
        memory_bytes: u64,
    ) {
        let Some(worker) = self.list[index].as_ref().filter(|old| old.is_ready()) else {
            return;
        };
        count_recycle(pass, worker, reason, memory_bytes);
        self.vacated.insert(worker.slot);
        // A bootstrap that asks for its own recycling would otherwise be a tight loop.
        match pass.table().has_taken_any(self.key(index)) {
            true => self.futile_starts = Backoff::default(),
            false => self.futile_starts.fail(pass.now),
        }
        self.send_away(pass, index, Departure::Recycle);
    }

    pub(in crate::pools) fn retire_all(&mut self, pass: &Pass) {
        for index in self.indexes_where(Worker::is_ready) {
            self.send_away(pass, index, Departure::EndOfGeneration);
        }
    }

    pub(super) fn retire_idle(&mut self, pass: &Pass) {
        let surplus = self.ready().saturating_sub(self.minimum(pass));
        let has_idled = |worker: &Worker| {
            let since = worker.channel.idle_since().map(Duration::from_nanos);
            worker.is_ready() && since.is_some_and(|since| pass.now > since + pass.group.idle_time)
        };
        // From the top, so that the ids in use stay low.
        let mut idle = self.indexes_where(has_idled);
        idle.sort_by_key(|&index| std::cmp::Reverse(self.slot_of(index)));
        for index in idle.into_iter().take(surplus) {
            self.send_away(pass, index, Departure::Idle);
        }
    }

    /// Cancels what a leaving worker has not finished in time, and kills one that still stays.
    pub(super) fn hurry(&mut self, pass: &Pass, index: usize) {
        let key = self.key(index);
        let Some(Worker {
            state: WorkerState::Leaving { why, until },
            slot,
            pid,
            ..
        }) = &mut self.list[index]
        else {
            return;
        };
        let mut table = pass.table();
        let is_patient = *why != Departure::Recycle || pass.group.runs_tasks();
        if is_patient && table.held_by(key) > 0 {
            *until = pass.now + pass.group.drain_time;
        } else if pass.now >= *until + UNWIND_TIME {
            tracing::warn!(
                worker_id = *slot,
                pid = *pid,
                "Worker process did not exit in time, killing it"
            );
            self.kill(index);
        } else if pass.now >= *until && table.cancel_held(key, true) {
            tracing::warn!(
                worker_id = *slot,
                pid = *pid,
                "Drain timeout reached, cancelling the requests of a recycled worker"
            );
            self.alert(index);
        }
    }

    pub(in crate::pools) fn on_exit(
        &mut self,
        pass: &Pass,
        index: usize,
        pid: i32,
        failure: Option<String>,
    ) {
        // What it finished writing before it died is still good.
        self.collect_from(pass, index);
        if failure.is_none() && pass.group.resident && index < self.list.len() {
            self.on_recycling(pass, index, RecycleReason::Scheduled, 0);
        }
        self.remember_memory(index);
        let Some(worker) = self.list.get_mut(index).and_then(Option::take) else {
            return;
        };
        match (failure, worker.state) {
            (Some(_), _) if worker.is_written_off => self.suspect_locks = true,
            (Some(cause), _) => self.log_death(pass, index, &worker, pid, &cause),
            (None, WorkerState::Leaving { why, .. }) => {
                (pass.group.metrics.workers_retired_total).inc_by(u64::from(why == Departure::Idle))
            }
            (None, WorkerState::Ready) => {
                tracing::info!(worker_id = worker.slot, pid, "Recycled workers detected")
            }
            // A bootstrap that fails has said why.
            (None, _) => {}
        }
        if !worker.is_leaving() && !worker.is_written_off {
            self.vacated.insert(worker.slot);
        }
        let mut table = pass.table();
        table.fail_orphans(self.generation, |index| {
            matches!(self.list.get(index), Some(Some(_)))
        });
        if worker.is_ready() {
            self.last_served = Some(pass.now);
        } else if worker.pid.is_none() {
            self.failed_starts.fail(pass.now);
            self.last_served = None;
            // Where one bootstrap has failed, the others that are under way will fail too.
            let hopeful = |other: &Worker| other.is_starting() && !pass.group.resident;
            let remaining = self.ready() + self.count(hopeful);
            table.set_available(self.generation, remaining > 0);
        }
    }

    fn log_death(&mut self, pass: &Pass, index: usize, worker: &Worker, pid: i32, cause: &str) {
        let mut table = pass.table();
        let lost = table.describe_held(self.key(index), MAX_NAMED);
        let (worker_id, oldest) = (worker.slot, lost.first());
        tracing::error!(
            worker_id,
            pid,
            cause,
            requests = table.held_by(self.key(index)),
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
