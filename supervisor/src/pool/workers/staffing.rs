//! When workers start: up to the minimum, for load, and to let OPcache restart.

use std::time::Duration;

use shm_proto::channel::Receiver;
use shm_proto::control::Command;

use super::turnover::{CacheUse, Duty, Member};
use super::{State, Worker, Workers};
use crate::pool::dispatcher::Turn;
use crate::pool::notices::Restart;

/// A request that has queued this long makes the pool grow. A fork takes about as long.
const GROW_AFTER: Duration = Duration::from_millis(5);

/// A worker that has had a request within this time counts as needed. The most recently idle one
/// is woken first, so any surplus stays idle.
const RECENT_USE: Duration = Duration::from_secs(5);

/// Bounds a generation's memory when many workers are slow to leave. Replacements then wait.
fn max_processes(max_workers: usize) -> usize {
    2 * max_workers + 16
}

impl Workers {
    fn present(&self) -> usize {
        self.count(|worker| !worker.is_leaving())
    }

    pub(in crate::pool) fn minimum(&self, turn: &Turn) -> usize {
        (self.inherited_demand).clamp(turn.rules.min_workers, turn.rules.max_workers)
    }

    pub(in crate::pool) fn in_use(&self, now: Duration) -> usize {
        self.count(|worker| {
            let idle_since = worker.channel.idle_since().map(Duration::from_nanos);
            !worker.is_leaving() && idle_since.is_none_or(|since| now < since + RECENT_USE)
        })
    }

    /// Starts workers up to the minimum, and beyond it for requests that find all of them busy.
    /// Returns when to look again.
    pub(in crate::pool) fn staff(
        &mut self,
        turn: &Turn,
        backlog: Option<(Duration, usize)>,
    ) -> Option<Duration> {
        let (present, rules) = (self.present(), turn.rules);
        if present >= rules.max_workers {
            return None;
        }
        let mut wanted =
            (self.minimum(turn).saturating_sub(present)).max(usize::from(self.suspect_locks));
        let mut look_again = None;
        match backlog {
            Some((oldest, demand)) if turn.now >= oldest + GROW_AFTER => {
                let spare = self.count(|worker| {
                    worker.is_starting() || (worker.is_ready() && worker.channel.accepts_requests())
                });
                // At most doubling, since those that start now may already be enough.
                wanted = wanted.max(demand.min(present.max(1)).saturating_sub(spare));
                look_again = Some(turn.now + GROW_AFTER);
            }
            Some((oldest, _)) => look_again = Some(oldest + GROW_AFTER),
            None => {}
        }
        for _ in 0..wanted.min(rules.max_workers - present) {
            if self.spawn(turn, self.free_slot()).is_none() {
                return Some(self.paused_until()).filter(|&until| until > turn.now);
            }
        }
        look_again
    }

    /// Workers that overlap requests leave no backlog, so new requests that find every one of
    /// them busy make the pool grow instead.
    pub(super) fn grow_if_crowded(&mut self, turn: &Turn) {
        let flights = turn.flights.lock();
        let has_arrivals =
            std::mem::replace(&mut self.starts_seen, flights.starts()) != flights.starts();
        let loads = || {
            let present = self.iter().filter(|(_, worker)| !worker.is_leaving());
            present.map(|(seat, _)| flights.held_by(self.seat(seat)))
        };
        let crowded = loads().min() > Some(0) && loads().max() > Some(1);
        drop(flights);
        if has_arrivals && crowded && self.present() < turn.rules.max_workers {
            self.spawn(turn, self.free_slot());
        }
    }

    pub(super) fn owes_turnover(&self) -> bool {
        let restart = self.opcache.lock().restart();
        self.count(|worker| worker.cache.must_go(restart)) > 0
    }

    /// Starts the successor of the next worker that an OPcache restart needs replaced. That worker
    /// serves until its successor is ready.
    pub(super) fn turn_over(&mut self, turn: &Turn) {
        if !self.owes_turnover() {
            return;
        }
        let member = |(seat, worker): (usize, &Worker)| Member {
            seat,
            cache: worker.cache,
            duty: match worker.state {
                State::Starting { .. } => Duty::Starting,
                State::Ready => Duty::Serving,
                State::Leaving { .. } | State::Condemned => Duty::Leaving,
            },
        };
        let members: Vec<_> = self.iter().map(member).collect();
        let restart = self.opcache.lock().restart();
        if let Some(next) = self.turnover.next(&members, restart, turn.now)
            && (next.cache == CacheUse::Holds
                || restart != Restart::Pending
                || !self.cache_held_elsewhere)
            && let Some(slot) = self.slot_of(next.seat)
            && let Some(successor) = self.spawn(turn, slot)
        {
            self.turnover.begin(next, successor);
        }
    }

    fn free_slot(&self) -> usize {
        let is_free = |&slot: &usize| self.count(|old| old.slot == slot && !old.is_leaving()) == 0;
        let mut candidates = self.vacated.iter().copied().chain(0..);
        candidates.find(is_free).unwrap_or_default()
    }

    fn paused_until(&self) -> Duration {
        self.failed_starts.until.max(self.futile_starts.until)
    }

    /// Returns the new worker's seat, unless none can start now.
    fn spawn(&mut self, turn: &Turn, slot: usize) -> Option<usize> {
        let seat = (self.seats.iter().position(Option::is_none)).unwrap_or(self.seats.len());
        if turn.now < self.paused_until() || seat == max_processes(turn.rules.max_workers) {
            return None;
        }
        let line = self.desk.clone().map(crate::tasks::open_line).transpose();
        let ((channel, handles), line) = (line
            .and_then(|line| Ok((Receiver::create(turn.bell)?, line))))
        .inspect_err(|error| {
            tracing::error!(%error, "Cannot create a worker's channel");
            self.failed_starts.fail(turn.now);
        })
        .ok()?;
        let check_locks = std::mem::take(&mut self.suspect_locks);
        if seat == self.seats.len() {
            self.seats.push(None);
        }
        self.seats[seat] = Some(Worker {
            channel,
            state: State::Starting {
                checks_locks: check_locks,
            },
            slot,
            born: turn.now,
            pid: None,
            cpu: Default::default(),
            spans: Default::default(),
            cache: CacheUse::None,
            standing: None,
            is_written_off: false,
        });
        self.vacated.remove(&slot);
        turn.flights.lock().open_seat(self.seat(seat));
        let command = Command::Spawn {
            worker: seat,
            slot,
            check_locks,
        };
        (self.commands).push((command, handles.into_iter().chain(line).collect()));
        turn.rules.metrics.workers_spawned_total.inc();
        Some(seat)
    }
}
