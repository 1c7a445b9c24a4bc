//! Gauges about the pool are set at each scrape, so that the request path pays nothing for them.

use std::cmp::Reverse;

use crate::config::SiteConfig;
use crate::pools::Status;
use crate::telemetry::metrics::Metrics;

pub(super) fn set(metrics: &Metrics, status: &mut Status, config: &SiteConfig) {
    let Status { queue, workers, .. } = status;
    let busy = workers.iter().filter(|worker| worker.held > 0).count();
    let [budget, ceiling] = [queue.budget, queue.ceiling].map(|time| time.as_micros() as usize);
    let max_tasks = config.settings.tasks.max_in_flight();
    for (gauge, value) in [
        (&metrics.pending_requests, status.unanswered),
        (&metrics.workers_current, workers.len()),
        (&metrics.busy_workers, busy),
        (&metrics.workers_idle, workers.len() - busy),
        (&metrics.workers_min, config.sizing.least_workers()),
        (&metrics.workers_max, config.sizing.max_workers),
        (&metrics.queue_depth, queue.depth),
        (&metrics.queue_capacity, queue.capacity),
        (&metrics.admission_slots_available, queue.slots_available()),
        (&metrics.admission_wait_budget_us, budget),
        (&metrics.admission_wait_budget_ceiling_us, ceiling),
        (&metrics.async_tasks_in_flight, status.tasks),
        (&metrics.async_tasks_in_flight_limit, max_tasks),
        (&metrics.pool_stalled, status.stalled.into()),
        (&metrics.worker_mode_enabled, 1),
    ] {
        gauge.set(value as i64);
    }

    let by_slot = [
        &metrics.worker_request_age_seconds,
        &metrics.worker_request_fibers_active,
        &metrics.worker_memory_bytes,
        &metrics.worker_uptime_seconds,
        &metrics.worker_requests_count,
    ];
    by_slot.iter().for_each(|gauge| gauge.reset());
    // During a reload or a recycle, two workers share a slot. The newer one is last.
    workers.sort_by_key(|worker| (worker.slot, Reverse(worker.uptime)));
    for sharing in workers.chunk_by(|a, b| a.slot == b.slot) {
        let newest = &sharing[sharing.len() - 1];
        let oldest_request = sharing.iter().map(|it| it.oldest).max();
        let values = [
            oldest_request.unwrap_or_default().as_secs_f64(),
            sharing.iter().map(|it| it.held).max().unwrap_or(0) as f64,
            newest.heap_bytes as f64,
            newest.uptime.as_secs_f64(),
            newest.finished as f64,
        ];
        for (gauge, value) in by_slot.iter().zip(values) {
            (gauge.with_label_values(&[newest.slot.to_string()])).set(value);
        }
    }
}
