//! When workers start: up to the minimum, for load, and to let OPcache restart.

use std::time::Duration;

use shm_proto::channel::Receiver;
use shm_proto::control::Command;

use super::opcache_restart::{CacheUse, Duty, Member};
use super::{Worker, WorkerState, Workers};
use crate::pools::dispatcher::Pass;
use crate::pools::notices::Restart;
use crate::pools::tasks::open_socket;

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

    pub(in crate::pools) fn minimum(&self, pass: &Pass) -> usize {
        (self.inherited_demand).clamp(pass.group.min_workers, pass.group.max_workers)
    }

    pub(in crate::pools) fn in_use(&self, now: Duration) -> usize {
        self.count(|worker| {
            let idle_since = worker.channel.idle_since().map(Duration::from_nanos);
            !worker.is_leaving() && idle_since.is_none_or(|since| now < since + RECENT_USE)
        })
    }

    /// Starts workers up to the minimum, and beyond it for requests that find all of them busy.
    /// Returns when to look again.
    pub(in crate::pools) fn scale(
        &mut self,
        pass: &Pass,
        backlog: Option<(Duration, usize)>,
    ) -> Option<Duration> {
        let (present, rules) = (self.present(), pass.group);
        if present >= rules.max_workers {
            return None;
        }
        let mut wanted =
            (self.minimum(pass).saturating_sub(present)).max(usize::from(self.suspect_locks));
        let mut look_again = None;
        match backlog {
            Some((oldest, demand)) if pass.now >= oldest + GROW_AFTER => {
                let spare = self.count(|worker| {
                    worker.is_starting() || (worker.is_ready() && worker.channel.accepts_requests())
                });
                // At most doubling, since those that start now may already be enough.
                wanted = wanted.max(demand.min(present.max(1)).saturating_sub(spare));
                look_again = Some(pass.now + GROW_AFTER);
            }
            Some((oldest, _)) => look_again = Some(oldest + GROW_AFTER),
            None => {}
        }
        for _ in 0..wanted.min(rules.max_workers - present) {
            if self.spawn(pass, self.free_slot()).is_none() {
                return Some(self.paused_until()).filter(|&until| until > pass.now);
            }
        }
        look_again
    }

    /// Workers that overlap requests leave no backlog, so new requests that find every one of
    /// them busy make the pool grow instead.
    pub(super) fn grow_if_crowded(&mut self, pass: &Pass) {
        let table = pass.table();
        let has_arrivals =
            std::mem::replace(&mut self.starts_seen, table.starts()) != table.starts();
        let loads = || {
            let present = self.iter().filter(|(_, worker)| !worker.is_leaving());
            present.map(|(index, _)| table.held_by(self.key(index)))
        };
        let crowded = loads().min() > Some(0) && loads().max() > Some(1);
        drop(table);
        if has_arrivals && crowded && self.present() < pass.group.max_workers {
            self.spawn(pass, self.free_slot());
        }
    }

    pub(super) fn owes_replacement(&self) -> bool {
        let restart = self.opcache.lock().restart();
        self.count(|worker| worker.cache.must_go(restart)) > 0
    }

    /// Starts the successor of the next worker that an OPcache restart needs replaced. That worker
    /// serves until its successor is ready.
    pub(super) fn replace_for_restart(&mut self, pass: &Pass) {
        if !self.owes_replacement() {
            return;
        }
        let member = |(index, worker): (usize, &Worker)| Member {
            index,
            cache: worker.cache,
            duty: match worker.state {
                WorkerState::Starting { .. } => Duty::Starting,
                WorkerState::Ready => Duty::Serving,
                WorkerState::Leaving { .. } | WorkerState::Killed => Duty::Leaving,
            },
        };
        let members: Vec<_> = self.iter().map(member).collect();
        let restart = self.opcache.lock().restart();
        if let Some(next) = self.restart_plan.next(&members, restart, pass.now)
            && (next.cache == CacheUse::Holds
                || restart != Restart::Pending
                || !self.cache_held_elsewhere)
            && let Some(slot) = self.slot_of(next.index)
            && let Some(successor) = self.spawn(pass, slot)
        {
            self.restart_plan.begin(next, successor);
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

    /// Returns the new worker's index, unless none can start now.
    fn spawn(&mut self, pass: &Pass, slot: usize) -> Option<usize> {
        let index = (self.list.iter().position(Option::is_none)).unwrap_or(self.list.len());
        if pass.now < self.paused_until() || index == max_processes(pass.group.max_workers) {
            return None;
        }
        let socket = self.submitter.clone().map(open_socket).transpose();
        let ((channel, handles), socket) = (socket
            .and_then(|socket| Ok((Receiver::create(pass.bell)?, socket))))
        .inspect_err(|error| {
            tracing::error!(%error, "Cannot create a worker's channel");
            self.failed_starts.fail(pass.now);
        })
        .ok()?;
        let check_locks = std::mem::take(&mut self.suspect_locks);
        if index == self.list.len() {
            self.list.push(None);
        }
        self.list[index] = Some(Worker {
            channel,
            state: WorkerState::Starting {
                checks_locks: check_locks,
            },
            slot,
            born: pass.now,
            pid: None,
            cpu: Default::default(),
            spans: Default::default(),
            order: Default::default(),
            cache: CacheUse::None,
            standing: None,
            is_written_off: false,
        });
        self.vacated.remove(&slot);
        pass.table().add_worker(self.key(index));
        let command = Command::Spawn {
            worker: index,
            slot,
            check_locks,
        };
        (self.commands).push((command, handles.into_iter().chain(socket).collect()));
        pass.group.metrics.workers_spawned_total.inc();
        Some(index)
    }
}
