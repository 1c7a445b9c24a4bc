//! Gauges about the pool are set at each scrape, so that the request path pays nothing for them.

use std::cmp::Reverse;
use std::time::Duration;

use prometheus::GaugeVec;

use crate::config::Sizing;
use crate::metrics::METRICS;
use crate::pool::{Status, WorkerStatus};

pub(super) fn set(status: &mut Status, sizing: &Sizing) {
    let Status { queue, workers, .. } = status;
    let busy = workers.iter().filter(|worker| worker.held > 0).count();
    let micros = |time: Duration| time.as_micros() as usize;
    for (gauge, value) in [
        (&METRICS.pending_requests, status.unanswered),
        (&METRICS.workers_current, workers.len()),
        (&METRICS.busy_workers, busy),
        (&METRICS.workers_idle, workers.len() - busy),
        (&METRICS.workers_min, sizing.min_workers),
        (&METRICS.workers_max, sizing.max_workers),
        (&METRICS.queue_depth, queue.depth),
        (&METRICS.queue_capacity, queue.capacity),
        (&METRICS.admission_slots_available, queue.slots_available()),
        (&METRICS.admission_wait_budget_us, micros(queue.budget)),
        (
            &METRICS.admission_wait_budget_ceiling_us,
            micros(queue.ceiling),
        ),
        (&METRICS.pool_stalled, status.stalled.into()),
        (&METRICS.worker_mode_enabled, 1),
    ] {
        gauge.set(value as i64);
    }

    // During a reload or a recycle, two workers share a slot. The newer one is last.
    workers.sort_by_key(|worker| (worker.slot, Reverse(worker.uptime)));
    let by_slot = |gauge: &GaugeVec, value: fn(&WorkerStatus) -> f64, pick: fn(f64, f64) -> f64| {
        gauge.reset();
        for sharing in workers.chunk_by(|a, b| a.slot == b.slot) {
            let picked = sharing.iter().map(value).fold(0.0, pick);
            (gauge.with_label_values(&[sharing[0].slot.to_string()])).set(picked);
        }
    };
    let newest = |_, newer| newer;
    by_slot(
        &METRICS.worker_request_age_seconds,
        |it| it.oldest.as_secs_f64(),
        f64::max,
    );
    by_slot(
        &METRICS.worker_request_fibers_active,
        |it| it.held as f64,
        f64::max,
    );
    by_slot(
        &METRICS.worker_memory_bytes,
        |it| it.heap_bytes as f64,
        newest,
    );
    by_slot(
        &METRICS.worker_uptime_seconds,
        |it| it.uptime.as_secs_f64(),
        newest,
    );
    by_slot(
        &METRICS.worker_requests_count,
        |it| it.finished as f64,
        newest,
    );
}
