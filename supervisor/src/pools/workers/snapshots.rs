//! What workers in snapshot mode report about their snapshots and restores.

use shm_proto::notice::{Fallback, Holds, Standing};

use super::leaving::Departure;
use super::{Worker, Workers};
use crate::pools::dispatcher::Pass;
use crate::telemetry::metrics::Metrics;

impl Worker {
    pub(super) fn observe_restores(&mut self, metrics: &Metrics) {
        for restore in self.channel.take_restores() {
            metrics.snapshot_restore_us.observe(restore.micros.into());
            metrics
                .snapshot_restored_pages
                .observe(restore.pages.into());
        }
    }
}

impl Workers {
    pub(in crate::pools) fn observe_restores(&mut self, metrics: &Metrics) {
        (self.list.iter_mut().flatten()).for_each(|worker| worker.observe_restores(metrics));
    }

    /// Workers boot alike, so only a change is logged.
    pub(super) fn on_standing(&mut self, index: usize, standing: Standing) {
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
        if let Some(worker) = &mut self.list[index] {
            worker.standing = Some(standing);
        }
    }

    pub(super) fn on_fallback(&mut self, pass: &Pass, index: usize, reason: Fallback) {
        let Some(worker) = &self.list[index] else {
            return;
        };
        pass.pool
            .metrics
            .snapshot_fallbacks_total
            .at(reason as usize)
            .inc();
        tracing::warn!(
            worker_id = worker.slot,
            pid = worker.pid,
            reason = Fallback::NAMES[reason as usize],
            "A request did what a restore cannot undo, replacing its worker"
        );
        if worker.is_ready() {
            self.vacated.insert(worker.slot);
            self.send_away(pass, index, Departure::Recycle);
        }
    }
}
