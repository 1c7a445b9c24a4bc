//! Deadlines, old requests, and what operators see of the workers.

use std::time::Duration;

use shm_proto::control::{Command, Occupation};
use shm_proto::notice::Standing;

use super::opcache_restart::CacheUse;
use super::{Worker, WorkerState, Workers};
use crate::pools::dispatcher::Pass;
use crate::pools::request_table::{RequestTable, Running};

/// How long a script may take to react to an interrupt before the server goes on without it.
pub const UNWIND_TIME: Duration = Duration::from_secs(2);

/// Interrupts pause for this long before a stuck worker is diagnosed. One that has been woken, and
/// waits for a CPU, would look busy.
const QUIET_TIME: Duration = Duration::from_millis(500);

/// A worker that is asleep at the engine's locks after this time has met a dead worker's.
const LOCK_CHECK_TIME: Duration = Duration::from_millis(500);

const CHECKING_LOCKS: WorkerState = WorkerState::Starting { checks_locks: true };

const LONG_RUNNING: Duration = Duration::from_secs(60);

/// How long probes stay green while the only resident worker is being replaced.
const REPLACEMENT_TIME: Duration = Duration::from_secs(10);

pub struct WorkerStatus {
    pub generation: u64,
    pub slot: usize,
    pub pid: u32,
    pub uptime: Duration,
    /// The PHP heap after the slot's last request. Only resident workers report it.
    pub heap_bytes: u64,
    pub finished: u64,
    pub held: usize,
    /// The age of the oldest request that it holds, or zero.
    pub oldest: Duration,
    /// The oldest first, as many as were asked for.
    pub requests: Vec<Running>,
    pub standing: Option<Standing>,
}

impl Workers {
    pub(in crate::pools) fn tick(&mut self, pass: &Pass, serving: bool) {
        for index in 0..self.list.len() {
            self.enforce_deadline(pass, index);
            self.hurry(pass, index);
        }
        // On a busy machine it may only be waiting for a CPU.
        let is_late =
            |it: &Worker| it.state == CHECKING_LOCKS && pass.now >= it.born + LOCK_CHECK_TIME;
        for index in self.indexes_where(is_late) {
            self.command(Command::Diagnose { worker: index });
        }
        self.retire_idle(pass);
        if pass.group.runs_tasks() {
            self.repeat_cancellations(pass);
            self.evict_stranded(pass);
        }
        if pass.group.resident && serving {
            self.grow_if_crowded(pass);
            self.replace_for_restart(pass);
        }
    }

    fn enforce_deadline(&mut self, pass: &Pass, index: usize) {
        let Some(worker) = (self.list[index].as_mut()).filter(|it| it.state != WorkerState::Killed)
        else {
            return;
        };
        let ticket = worker.channel.running();
        let spent_at =
            (worker.pid).and_then(|pid| worker.cpu.spent_at(&worker.channel, pid, pass.now));
        let deadline = worker.channel.deadline().map(Duration::from_nanos);
        let end = deadline.into_iter().chain(spent_at).min();
        let Some(late) = end.and_then(|end| pass.now.checked_sub(end)) else {
            return;
        };
        let worker_id = worker.slot;
        // The second look is for a worker that has just gone on to another request.
        if late >= UNWIND_TIME
            && let Some(ticket) = ticket.filter(|_| ticket == worker.channel.running())
            && let Some(stuck) = pass.table().give_up_on(self.key(index), ticket)
        {
            tracing::warn!(
                worker_id,
                request_id = stuck.id,
                method = stuck.method,
                path = stuck.path,
                "Request is stuck in a native call past its deadline"
            );
            self.command(Command::Diagnose { worker: index });
        }
        if late >= UNWIND_TIME + pass.group.drain_time {
            self.kill(index);
        } else if !(UNWIND_TIME - QUIET_TIME..UNWIND_TIME).contains(&late) {
            self.command(Command::Interrupt { worker: index });
        }
    }

    /// The answer to `Command::Diagnose`.
    pub(in crate::pools) fn on_diagnosis(&mut self, pass: &Pass, index: usize, with: Occupation) {
        // It may have passed the locks before it fell asleep.
        self.collect_from(pass, index);
        let Some(Some(worker)) = self.list.get(index) else {
            return;
        };
        let is_asleep = matches!(with, Occupation::Asleep);
        self.is_locked_out |= is_asleep && worker.state == CHECKING_LOCKS;
        if pass.table().held_by(self.key(index)) == 0 {
            return;
        }
        let kind = match with {
            Occupation::Asleep | Occupation::HeldUp => "io",
            Occupation::NativeCall => "c_call",
            Occupation::PhpCode => "cpu",
        };
        (pass.group.metrics.worker_stuck_total)
            .with_label_values(&[&worker.slot.to_string(), kind])
            .inc();
    }

    /// Once a second. `patience` is how long an OPcache restart may wait without a warning.
    pub(in crate::pools) fn scan(&mut self, pass: &Pass, patience: Duration) {
        let (table, mut ages) = (pass.table(), Vec::new());
        for index in self.indexes_where(Worker::is_live) {
            let age = table.oldest_held(self.key(index), pass.now);
            if age > LONG_RUNNING
                && let Some(slot) = self.slot_of(index)
            {
                (pass.group.metrics.worker_long_running_total)
                    .with_label_values(&[slot.to_string()])
                    .inc();
                self.command(Command::Diagnose { worker: index });
            }
            ages.push(age);
        }
        let resident_holders = self.count(|worker| worker.cache == CacheUse::Holds);
        self.opcache
            .lock()
            .warn_if_overdue(patience, pass.now, |waited| {
                resident_holders.max(ages.iter().filter(|&&age| age >= waited).count())
            });
    }

    /// Ready workers that hold no request.
    pub(in crate::pools) fn idle(&self, table: &RequestTable) -> usize {
        let ready = self.iter().filter(|(_, worker)| worker.is_ready());
        (ready.filter(|&(index, _)| table.held_by(self.key(index)) == 0)).count()
    }

    /// Whether a request can expect to be taken.
    pub(in crate::pools) fn can_serve(&self, resident: bool, now: Duration) -> bool {
        let between_workers = (self.last_served).is_some_and(|at| now < at + REPLACEMENT_TIME);
        self.ready() > 0 || (resident && between_workers)
    }

    pub(in crate::pools) fn status(
        &self,
        table: &mut RequestTable,
        max_requests: usize,
        now: Duration,
    ) -> Vec<WorkerStatus> {
        let live = self.iter().filter(|(_, worker)| worker.is_live());
        live.map(|(index, worker)| {
            let key = self.key(index);
            WorkerStatus {
                generation: self.generation,
                slot: worker.slot,
                pid: worker.pid.unwrap_or_default(),
                uptime: now.saturating_sub(worker.born),
                heap_bytes: match worker.channel.memory() {
                    0 => self.former_memory.get(&worker.slot).copied().unwrap_or(0),
                    bytes => bytes,
                },
                requests: table.describe_held(key, max_requests),
                standing: worker.standing.clone(),
                finished: table.finished_by(key),
                held: table.held_by(key),
                oldest: table.oldest_held(key, now),
            }
        })
        .collect()
    }
}
