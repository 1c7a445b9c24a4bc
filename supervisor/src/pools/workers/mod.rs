//! The worker processes of one prototype.
//!
//! A worker has an index, which is unique and names it in claims and commands, and a slot, which is
//! the id that users see. A replacement shares the slot of a worker that is still leaving.

mod cpu_time;
mod frames;
mod leaving;
mod opcache_restart;
mod scaling;
mod snapshots;
mod stranding;
mod topics;
mod watching;

use std::collections::{BTreeSet, HashMap};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use shm_proto::channel::{Receiver, wake_idle};
use shm_proto::control::Command;
use shm_proto::notice::Standing;
use shm_proto::realtime::OrderPieces;

use super::TaskSubmitter;
use super::backoff::Backoff;
use super::notices::OpcacheLog;
use crate::telemetry::recording::Inbox;
use leaving::Departure;
use opcache_restart::{CacheUse, RestartPlan};
pub use watching::{UNWIND_TIME, WorkerStatus};

#[derive(Clone, Copy, PartialEq, Eq)]
enum WorkerState {
    Starting {
        checks_locks: bool,
    },
    Ready,
    /// It takes no more requests, and must have gone soon after `until`.
    Leaving {
        why: Departure,
        until: Duration,
    },
    /// Killed, but not yet reaped. Its ring is no longer read.
    Killed,
}

struct Worker {
    channel: Receiver,
    state: WorkerState,
    slot: usize,
    born: Duration,
    /// Known once it has been ready.
    pid: Option<u32>,
    cpu: cpu_time::CpuWatch,
    cache: CacheUse,
    spans: Inbox,
    order: OrderPieces,
    /// Only with a preset.
    standing: Option<Standing>,
    /// It has been killed with nothing in it that anybody waits for.
    is_written_off: bool,
}

impl Worker {
    fn is_starting(&self) -> bool {
        matches!(self.state, WorkerState::Starting { .. })
    }

    fn is_ready(&self) -> bool {
        self.state == WorkerState::Ready
    }

    fn is_leaving(&self) -> bool {
        matches!(self.state, WorkerState::Leaving { .. })
    }

    fn is_live(&self) -> bool {
        self.is_ready() || self.is_leaving()
    }
}

pub(super) struct Workers {
    generation: u64,
    /// For the prototype.
    pub(super) commands: Vec<(Command, Vec<OwnedFd>)>,
    /// Where its workers' async tasks go.
    submitter: Option<TaskSubmitter>,
    list: Vec<Option<Worker>>,
    batch: frames::Batch,
    /// Slots whose workers have died or been recycled, and which new ones fill first.
    vacated: BTreeSet<usize>,
    /// What the last worker of each slot had on its heap.
    former_memory: HashMap<usize, u64>,
    /// For workers that never become ready.
    failed_starts: Backoff,
    /// For workers that become ready, and leave without having taken a request.
    futile_starts: Backoff,
    /// When a worker last stopped serving, unless a start has failed since.
    last_served: Option<Duration>,
    /// A worker has been killed, perhaps inside APCu, and no new one has checked since.
    suspect_locks: bool,
    is_locked_out: bool,
    /// The pool's count of started requests at the last tick.
    starts_seen: u64,
    /// Shared with the prototype's other group.
    opcache: Arc<Mutex<OpcacheLog>>,
    /// Whether that group keeps OPcache from restarting.
    pub(super) cache_held_elsewhere: bool,
    /// The workers that the load needs, while another generation still has that load.
    pub(super) inherited_demand: usize,
    restart_plan: RestartPlan,
    /// The last that was logged.
    standing: Option<Standing>,
}

impl Workers {
    pub(super) fn new(
        generation: u64,
        submitter: Option<TaskSubmitter>,
        opcache: Arc<Mutex<OpcacheLog>>,
    ) -> Self {
        Self {
            generation,
            commands: Vec::new(),
            submitter,
            list: Vec::new(),
            batch: frames::Batch::default(),
            vacated: BTreeSet::new(),
            former_memory: HashMap::new(),
            failed_starts: Backoff::default(),
            futile_starts: Backoff::default(),
            last_served: None,
            suspect_locks: false,
            is_locked_out: false,
            starts_seen: 0,
            opcache,
            cache_held_elsewhere: false,
            inherited_demand: 0,
            restart_plan: RestartPlan::default(),
            standing: None,
        }
    }

    fn iter(&self) -> impl DoubleEndedIterator<Item = (usize, &Worker)> + Clone {
        self.list
            .iter()
            .enumerate()
            .filter_map(|(index, worker)| Some((index, worker.as_ref()?)))
    }

    fn count(&self, matches: impl Fn(&Worker) -> bool) -> usize {
        self.iter().filter(|(_, worker)| matches(worker)).count()
    }

    fn indexes_where(&self, matches: impl Fn(&Worker) -> bool) -> Vec<usize> {
        let matching = self.iter().filter(|(_, worker)| matches(worker));
        matching.map(|(index, _)| index).collect()
    }

    pub(super) fn slot_of(&self, index: usize) -> Option<usize> {
        Some(self.list.get(index)?.as_ref()?.slot)
    }

    pub(super) fn ready(&self) -> usize {
        self.count(Worker::is_ready)
    }

    /// Those that have become ready, and have neither exited nor been killed.
    pub(super) fn live(&self) -> usize {
        self.count(Worker::is_live)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    pub(super) fn holds_cache(&self) -> bool {
        self.count(|worker| worker.cache == CacheUse::Holds) > 0
    }

    pub(super) fn has_failed_to_start_one(&self) -> bool {
        self.failed_starts.has_failed()
    }

    pub(super) fn has_met_an_orphaned_lock(&self) -> bool {
        self.is_locked_out
    }

    /// Whether only a request can give `tick` something to do.
    pub(super) fn is_at_rest(&self, min_workers: usize) -> bool {
        self.iter().count() == min_workers
            && self.ready() == min_workers
            && !self.owes_replacement()
    }

    fn command(&mut self, command: Command) {
        self.commands.push((command, Vec::new()));
    }

    fn kill(&mut self, index: usize) {
        if let Some(worker) = &mut self.list[index] {
            worker.state = WorkerState::Killed;
        }
        self.command(Command::Kill { worker: index });
    }

    /// Has a worker act on the cancellation of some of its requests.
    pub(super) fn alert(&mut self, index: usize) {
        if let Some(Some(worker)) = self.list.get(index) {
            worker.channel.alert();
            self.command(Command::Interrupt { worker: index });
        }
    }

    pub(super) fn wake(&self, count: usize, has_offers: impl FnMut() -> bool) {
        let ready = self.iter().filter(|(_, worker)| worker.is_ready());
        wake_idle(ready.map(|(_, worker)| &worker.channel), count, has_offers);
    }
}
