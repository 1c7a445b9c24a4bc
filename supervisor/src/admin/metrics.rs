//! `/metrics`: the series of the features that are on.

use super::{Admin, gauges, shared};
use crate::telemetry::logging;

impl Admin {
    pub(super) fn metrics(&self) -> String {
        let (metrics, site) = (self.telemetry.metrics, &self.config.sites[0].settings);
        (metrics.uptime_seconds).set(self.started.elapsed().as_secs_f64());
        let dropped = &metrics.log_lines_dropped_total;
        dropped.inc_by(logging::dropped_lines().saturating_sub(dropped.get()));
        for pool in &self.pools {
            gauges::set(metrics, &mut pool.status(0), &self.config.sites[0]);
        }
        let offered =
            metrics.async_tasks_dispatched_total.get() + metrics.async_tasks_rejected_total.get();
        let discarded = metrics.async_output_discarded_bytes_total.get();
        let of_pools = [
            (&metrics.with_a_queue, true),
            (&metrics.with_an_async_pool, site.tasks.async_workers > 0),
            (&metrics.after_a_task, offered > 0),
            (&metrics.after_task_output, discarded > 0),
            (&metrics.in_worker_mode, site.pool.is_worker_mode()),
            (&metrics.in_snapshot_mode, site.pool.snapshot().is_some()),
        ];
        let others = [
            (&metrics.with_export, self.telemetry.exporter.is_some()),
            (&metrics.with_profiler, self.telemetry.profiler.is_some()),
            (&metrics.always, true),
        ];
        let groups = (of_pools.iter().filter(|_| !self.pools.is_empty())).chain(&others);
        let shown = groups.filter(|(_, is_shown)| *is_shown);
        let mut families: Vec<_> = shown.flat_map(|(group, _)| group.gather()).collect();
        if let Some(heap) = self.heap().filter(|_| site.shared.shared_metrics_enabled) {
            families.extend(shared::metrics::gather(heap));
        }
        (prometheus::TextEncoder::new().encode_to_string(&families)).unwrap_or_default()
    }
}
