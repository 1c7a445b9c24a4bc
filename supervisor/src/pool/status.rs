//! What probes and operators see of the pool.

use super::generation::Phase;
use super::workers::{WorkerStatus, Workers};
use super::{Pool, now};
use crate::admission::QueueState;

#[derive(Clone, Copy)]
pub struct Health {
    pub has_workers: bool,
    pub stalled: bool,
}

impl Health {
    pub const FINE: Self = Self {
        has_workers: true,
        stalled: false,
    };

    pub fn is_fine(self) -> bool {
        self.has_workers && !self.stalled
    }
}

pub struct Status {
    pub queue: QueueState,
    pub unanswered: usize,
    pub stalled: bool,
    pub workers: Vec<WorkerStatus>,
}

impl Pool {
    pub fn health(&self) -> Health {
        let generations = self.generations.lock();
        let booted = (generations.iter()).filter(|it| !matches!(it.phase, Phase::Booting { .. }));
        Health {
            has_workers: (booted.filter_map(|generation| generation.workers.as_ref()))
                .any(|workers| workers.can_serve(self.rules.resident, now())),
            stalled: self.flights.lock().admission.stall.is_stalled(),
        }
    }

    /// Describes up to `max_requests` requests of each worker.
    pub fn status(&self, max_requests: usize) -> Status {
        let (mut generations, mut flights) = (self.generations.lock(), self.flights.lock());
        // A worker's last restore comes after its last frame, and wakes nobody.
        (generations.iter_mut().filter_map(|it| it.workers.as_mut()))
            .for_each(Workers::observe_restores);
        Status {
            workers: (generations.iter().filter_map(|it| it.workers.as_ref()))
                .flat_map(|workers| workers.status(&mut flights, max_requests, now()))
                .collect(),
            queue: flights.admission.state(),
            unanswered: flights.unanswered(),
            stalled: flights.admission.stall.is_stalled(),
        }
    }
}
