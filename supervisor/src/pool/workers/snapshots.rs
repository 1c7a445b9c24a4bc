//! What workers in snapshot mode report about their snapshots and restores.

use shm_proto::notice::{Fallback, Holds, Standing};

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

    /// Workers boot alike, so only news is logged.
    pub(super) fn on_standing(&mut self, seat: usize, standing: Standing) {
        if self.standing.as_ref() != Some(&standing) {
            let Standing {
                stopped_by,
                file,
                line,
                ..
            } = &standing;
            match standing.holds {
                Holds::WholeBoot => tracing::info!("The snapshot holds the whole boot"),
                Holds::PartOfBoot => tracing::info!(
                    stopped_by,
                    file,
                    line,
                    "The snapshot holds a part of the boot; the rest runs in each request"
                ),
                Holds::Nothing => tracing::warn!(
                    stopped_by,
                    file,
                    line,
                    "There is no snapshot; the whole boot runs in each request"
                ),
            }
            self.standing = Some(standing.clone());
        }
        if let Some(worker) = &mut self.seats[seat] {
            worker.standing = Some(standing);
        }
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
