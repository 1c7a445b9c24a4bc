//! One kind of process in a pool: the request workers, or the async processes.

use std::sync::LazyLock;
use std::time::Duration;

use shm_proto::control::Snapshot;
use shm_proto::tasks::FIRST_TASK_WORKER;

use super::admission::{Admission, QueueLimits};
use super::inbox::SharedTable;
use super::request_table::RequestTable;
use crate::config::{ServerSettings, SiteConfig};
use crate::telemetry::metrics::Metrics;

/// Places in a pool's list of groups.
pub(super) const REQUESTS: usize = 0;
pub(super) const TASKS: usize = 1;

/// Each generation has its own workers and queue for it.
pub(super) struct WorkerGroup {
    pub(super) min_workers: usize,
    pub(super) max_workers: usize,
    /// Whether the pool gives up all its processes after `idle_time`.
    pub(super) sleeps: bool,
    pub(super) idle_time: Duration,
    pub(super) drain_time: Duration,
    pub(super) resident: bool,
    /// The most requests that one worker holds.
    pub(super) concurrency: usize,
    pub(super) max_memory_bytes: u64,
    /// What its workers' indexes count from in control messages.
    pub(super) first_index: usize,
    pub(super) metrics: &'static Metrics,
    pub(super) snapshot: Option<Snapshot>,
    pub(super) table: SharedTable,
}

impl WorkerGroup {
    pub(super) fn all(
        server: &ServerSettings,
        site: &SiteConfig,
        metrics: &'static Metrics,
    ) -> Vec<Self> {
        let (sizing, pool, tasks) = (&site.sizing, &site.settings.pool, &site.settings.tasks);
        let resident = pool.is_worker_mode();
        let limits = QueueLimits {
            capacity: sizing.queue_capacity,
            max_waiting: sizing.queue_max_waiting,
            max_waiting_bytes: pool.queue_max_waiting_bytes,
        };
        let admission = Admission::new(limits, pool.queue_wait_timeout_ms);
        let mut groups = vec![Self {
            min_workers: sizing.min_workers,
            max_workers: sizing.max_workers,
            sleeps: sizing.sleeps,
            idle_time: pool.php_workers_idle_seconds,
            drain_time: server.drain_timeout_seconds,
            resident,
            concurrency: match resident {
                true => pool.worker_max_concurrency,
                false => 1,
            },
            max_memory_bytes: pool.worker_max_memory_mib << 20,
            first_index: 0,
            metrics,
            snapshot: pool.snapshot(),
            table: SharedTable::new(RequestTable::new(admission, resident, metrics)),
        }];
        if tasks.async_workers > 0 {
            let limits = QueueLimits {
                capacity: tasks.queue_capacity(),
                max_waiting: 0,
                max_waiting_bytes: 0,
            };
            // These are never shown, because the metrics of a group are documented as about requests.
            static UNSEEN: LazyLock<&Metrics> = LazyLock::new(Metrics::new);
            let (metrics, admission) = (*UNSEEN, Admission::new(limits, Duration::ZERO));
            groups.push(Self {
                min_workers: tasks.async_workers,
                max_workers: tasks.async_workers,
                resident: true,
                concurrency: tasks.async_max_fibers,
                first_index: FIRST_TASK_WORKER,
                metrics,
                snapshot: None,
                table: SharedTable::new(RequestTable::new(admission, true, metrics)),
                ..groups[REQUESTS]
            });
        }
        groups
    }

    pub(super) fn runs_tasks(&self) -> bool {
        self.first_index == FIRST_TASK_WORKER
    }
}
