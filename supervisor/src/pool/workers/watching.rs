//! Deadlines, old requests, and what operators see of the workers.

use std::time::Duration;

use shm_proto::control::{Command, Occupation};
use shm_proto::notice::Standing;

use super::turnover::CacheUse;
use super::{State, Worker, Workers};
use crate::metrics::METRICS;
use crate::pool::dispatcher::Turn;
use crate::pool::flights::{Flights, Running};

/// How long a script may take to react to an interrupt before the server goes on without it.
pub const UNWIND_TIME: Duration = Duration::from_secs(2);

/// Interrupts pause for this long before a stuck worker is diagnosed. One that has been woken, and
/// waits for a CPU, would look busy.
const QUIET_TIME: Duration = Duration::from_millis(500);

/// A worker that is asleep at the engine's locks after this time has met a dead worker's.
const LOCK_CHECK_TIME: Duration = Duration::from_millis(500);

const CHECKING_LOCKS: State = State::Starting { checks_locks: true };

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
    pub(in crate::pool) fn tick(&mut self, turn: &Turn, serving: bool) {
        for seat in 0..self.seats.len() {
            self.enforce_deadline(turn, seat);
            self.hurry(turn, seat);
        }
        // On a busy machine it may only be waiting for a CPU.
        let is_late =
            |it: &Worker| it.state == CHECKING_LOCKS && turn.now >= it.born + LOCK_CHECK_TIME;
        for seat in self.seats_where(is_late) {
            self.command(Command::Diagnose { worker: seat });
        }
        self.retire_idle(turn);
        if turn.rules.is_for_tasks() {
            self.repeat_cancellations(turn);
            self.evict_stranded(turn);
        }
        if turn.rules.resident && serving {
            self.grow_if_crowded(turn);
            self.turn_over(turn);
        }
    }

    fn enforce_deadline(&mut self, turn: &Turn, seat: usize) {
        let Some(worker) = (self.seats[seat].as_mut()).filter(|it| it.state != State::Condemned)
        else {
            return;
        };
        let ticket = worker.channel.running();
        let spent_at =
            (worker.pid).and_then(|pid| worker.cpu.spent_at(&worker.channel, pid, turn.now));
        let deadline = worker.channel.deadline().map(Duration::from_nanos);
        let end = deadline.into_iter().chain(spent_at).min();
        let Some(late) = end.and_then(|end| turn.now.checked_sub(end)) else {
            return;
        };
        let worker_id = worker.slot;
        // The second look is for a worker that has just gone on to another request.
        if late >= UNWIND_TIME
            && let Some(ticket) = ticket.filter(|_| ticket == worker.channel.running())
            && let Some(stuck) = turn.flights.lock().give_up_on(self.seat(seat), ticket)
        {
            tracing::warn!(
                worker_id,
                request_id = stuck.id,
                method = stuck.method,
                path = stuck.path,
                "Request is stuck in a native call past its deadline"
            );
            self.command(Command::Diagnose { worker: seat });
        }
        if late >= UNWIND_TIME + turn.rules.drain_time {
            self.condemn(seat);
        } else if !(UNWIND_TIME - QUIET_TIME..UNWIND_TIME).contains(&late) {
            self.command(Command::Interrupt { worker: seat });
        }
    }

    /// The answer to `Command::Diagnose`.
    pub(in crate::pool) fn on_diagnosis(&mut self, turn: &Turn, seat: usize, with: Occupation) {
        // It may have passed the locks before it fell asleep.
        self.collect_from(turn, seat);
        let Some(Some(worker)) = self.seats.get(seat) else {
            return;
        };
        let is_asleep = matches!(with, Occupation::Asleep);
        self.is_locked_out |= is_asleep && worker.state == CHECKING_LOCKS;
        if turn.flights.lock().held_by(self.seat(seat)) == 0 || turn.rules.is_for_tasks() {
            return;
        }
        let kind = match with {
            Occupation::Asleep | Occupation::HeldUp => "io",
            Occupation::NativeCall => "c_call",
            Occupation::PhpCode => "cpu",
        };
        (METRICS.worker_stuck_total)
            .with_label_values(&[&worker.slot.to_string(), kind])
            .inc();
    }

    /// Once a second. `patience` is how long an OPcache restart may wait without a warning.
    pub(in crate::pool) fn scan(&mut self, turn: &Turn, patience: Duration) {
        let (flights, mut ages) = (turn.flights.lock(), Vec::new());
        for seat in self.seats_where(Worker::is_live) {
            let age = flights.oldest_held(self.seat(seat), turn.now);
            if age > LONG_RUNNING
                && let Some(slot) = self.slot_of(seat)
            {
                (METRICS.worker_long_running_total)
                    .with_label_values(&[slot.to_string()])
                    .inc();
                self.command(Command::Diagnose { worker: seat });
            }
            ages.push(age);
        }
        let resident_holders = self.count(|worker| worker.cache == CacheUse::Holds);
        self.opcache
            .lock()
            .warn_if_overdue(patience, turn.now, |waited| {
                resident_holders.max(ages.iter().filter(|&&age| age >= waited).count())
            });
    }

    /// Ready workers that hold no request.
    pub(in crate::pool) fn idle(&self, flights: &Flights) -> usize {
        let ready = self.iter().filter(|(_, worker)| worker.is_ready());
        (ready.filter(|&(seat, _)| flights.held_by(self.seat(seat)) == 0)).count()
    }

    /// Whether a request can expect to be taken.
    pub(in crate::pool) fn can_serve(&self, resident: bool, now: Duration) -> bool {
        let between_workers = (self.last_served).is_some_and(|at| now < at + REPLACEMENT_TIME);
        self.ready() > 0 || (resident && between_workers)
    }

    pub(in crate::pool) fn status(
        &self,
        flights: &mut Flights,
        max_requests: usize,
        now: Duration,
    ) -> Vec<WorkerStatus> {
        let live = self.iter().filter(|(_, worker)| worker.is_live());
        live.map(|(seat, worker)| {
            let seat = self.seat(seat);
            WorkerStatus {
                generation: self.generation,
                slot: worker.slot,
                pid: worker.pid.unwrap_or_default(),
                uptime: now.saturating_sub(worker.born),
                heap_bytes: match worker.channel.memory() {
                    0 => self.former_memory.get(&worker.slot).copied().unwrap_or(0),
                    bytes => bytes,
                },
                requests: flights.describe_held(seat, max_requests),
                standing: worker.standing.clone(),
                finished: flights.finished_by(seat),
                held: flights.held_by(seat),
                oldest: flights.oldest_held(seat, now),
            }
        })
        .collect()
    }
}
