//! `/metrics`: the series of the features that are on.

use super::{Internal, gauges};
use crate::metrics::METRICS;
use crate::shared;

impl Internal {
    pub(super) fn metrics(&self) -> String {
        METRICS
            .uptime_seconds
            .set(self.started.elapsed().as_secs_f64());
        let dropped = &METRICS.log_lines_dropped_total;
        dropped.inc_by(crate::logging::dropped_lines().saturating_sub(dropped.get()));
        let mut families = Vec::new();
        if let Some(pool) = &self.pool {
            gauges::set(&mut pool.status(0), &self.sizing);
            families = METRICS.with_a_queue.gather();
            let limits = crate::tasks::Limits::new(&self.variables);
            families.extend(crate::tasks::metrics(limits, pool.tasks_in_flight()));
            if self.variables.is_worker_mode() {
                families.extend(METRICS.in_worker_mode.gather());
            }
            if self.variables.snapshot().is_some() {
                families.extend(METRICS.in_snapshot_mode.gather());
            }
        }
        if self.exporter.is_some() {
            families.extend(METRICS.with_export.gather());
        }
        if self.profiler.is_some() {
            families.extend(METRICS.with_profiler.gather());
        }
        families.extend(METRICS.always.gather());
        if let Some(heap) = self
            .heap()
            .filter(|_| self.variables.shared_metrics_enabled)
        {
            families.extend(shared::metrics::gather(heap));
        }
        prometheus::TextEncoder::new()
            .encode_to_string(&families)
            .unwrap_or_default()
    }
}
