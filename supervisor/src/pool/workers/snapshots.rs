//! What workers in snapshot mode report about their restores.

use shm_proto::notice::Fallback;

use super::leaving::Departure;
use super::{Worker, Workers};
use crate::metrics::METRICS;
use crate::pool::dispatcher::Turn;

impl Worker {
    pub(super) fn observe_restores(&mut self) {
        for restore in self.channel.take_restores() {
            METRICS.snapshot_restore_us.observe(restore.micros.into());
            METRICS
                .snapshot_restored_pages
                .observe(restore.pages.into());
        }
    }
}

impl Workers {
    pub(in crate::pool) fn observe_restores(&mut self) {
        self.seats
            .iter_mut()
            .flatten()
            .for_each(Worker::observe_restores);
    }

    pub(super) fn on_fallback(&mut self, turn: &Turn, seat: usize, reason: Fallback) {
        let Some(worker) = &self.seats[seat] else {
            return;
        };
        METRICS.snapshot_fallbacks_total.at(reason as usize).inc();
        tracing::warn!(
            worker_id = worker.slot,
            pid = worker.pid,
            reason = Fallback::NAMES[reason as usize],
            "A request did what a restore cannot undo, replacing its worker"
        );
        if worker.is_ready() {
            self.vacated.insert(worker.slot);
            self.send_away(turn, seat, Departure::Recycle);
        }
    }
}
