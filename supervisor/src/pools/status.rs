//! What probes and operators see of the pool.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::generation::Phase;
use super::group::REQUESTS;
use super::workers::WorkerStatus;
use super::{Pool, now};
use crate::pools::admission::QueueState;

#[derive(Clone, Copy)]
pub struct Health {
    pub has_workers: bool,
    pub stalled: bool,
}

impl Health {
    /// A site without a pool has nothing that could fail.
    pub fn of(pool: Option<&Arc<Pool>>) -> Self {
        Self {
            has_workers: pool.is_none_or(|pool| pool.has_workers()),
            stalled: pool.is_some_and(|it| it.table(REQUESTS).admission.stall.is_stalled()),
        }
    }

    pub fn is_fine(self) -> bool {
        self.has_workers && !self.stalled
    }
}

pub struct Status {
    pub queue: QueueState,
    pub unanswered: usize,
    pub tasks: usize,
    pub stalled: bool,
    pub workers: Vec<WorkerStatus>,
}

impl Pool {
    fn has_workers(&self) -> bool {
        let generations = self.generations.lock();
        let group = &self.groups[REQUESTS];
        let mut booted =
            (generations.iter()).filter(|it| !matches!(it.phase, Phase::Booting { .. }));
        booted.any(|generation| match generation.workers.first() {
            Some(workers) if workers.can_serve(group.resident, now()) => true,
            _ => group.sleeps && !generation.has_failed_to_wake(),
        })
    }

    /// Describes up to `max_requests` requests of each worker.
    pub fn status(&self, max_requests: usize) -> Status {
        let (mut generations, mut table) = (self.generations.lock(), self.table(REQUESTS));
        // A worker's last restore comes after its last frame, and wakes nobody.
        (generations
            .iter_mut()
            .filter_map(|it| it.workers.first_mut()))
        .for_each(|workers| workers.observe_restores(self.metrics));
        Status {
            workers: (generations.iter().filter_map(|it| it.workers.first()))
                .flat_map(|workers| workers.status(&mut table, max_requests, now()))
                .collect(),
            queue: table.admission.state(),
            unanswered: table.unanswered(),
            tasks: self.tasks_in_flight.load(Relaxed),
            stalled: table.admission.stall.is_stalled(),
        }
    }
}
