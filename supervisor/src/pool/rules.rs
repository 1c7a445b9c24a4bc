//! The settings of each kind of process.

use std::time::Duration;

use crate::config::{Sizing, Variables};
use crate::metrics::{METRICS, Metrics, UNLISTED};
use crate::tasks::Limits;

/// How one crew of processes is run: the request workers, or the async processes.
pub(super) struct Rules {
    pub(super) min_workers: usize,
    pub(super) max_workers: usize,
    pub(super) idle_time: Duration,
    pub(super) drain_time: Duration,
    pub(super) resident: bool,
    /// The most requests that one worker holds.
    pub(super) concurrency: usize,
    pub(super) max_memory_bytes: u64,
    /// What its seats count from in control messages.
    pub(super) first_seat: usize,
    pub(super) metrics: &'static Metrics,
    pub(super) snapshot: Option<shm_proto::control::Snapshot>,
    pub(super) preset: Option<&'static str>,
}

impl Rules {
    pub(super) fn for_requests(variables: &Variables, sizing: &Sizing) -> Self {
        let resident = variables.is_worker_mode();
        Self {
            min_workers: sizing.min_workers,
            max_workers: sizing.max_workers,
            idle_time: variables.php_workers_idle_seconds,
            drain_time: variables.drain_timeout_seconds,
            resident,
            concurrency: if resident {
                variables.worker_max_concurrency
            } else {
                1
            },
            max_memory_bytes: variables.worker_max_memory_mib << 20,
            first_seat: 0,
            metrics: &METRICS,
            snapshot: variables.snapshot(),
            preset: variables.app_preset.map(|it| it.name()),
        }
    }

    /// These, as far as they apply to async processes.
    pub(super) fn for_tasks(&self, limits: Limits) -> Self {
        Self {
            min_workers: limits.workers,
            max_workers: limits.workers,
            resident: true,
            concurrency: limits.max_fibers,
            first_seat: shm_proto::tasks::FIRST_TASK_WORKER,
            metrics: &UNLISTED,
            snapshot: None,
            ..*self
        }
    }

    pub(super) fn is_for_tasks(&self) -> bool {
        self.first_seat > 0
    }
}
