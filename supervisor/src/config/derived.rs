//! What follows from the settings of one part.

use shm_proto::control::Snapshot;
use shm_proto::shared::Settings;

use super::{Htaccess, PoolSettings, Preset, Report, SharedSettings, SiteSettings, TaskSettings};

const QUEUE_SLOTS_PER_ASYNC_WORKER: usize = 64;

impl SiteSettings {
    pub fn has_page_cache(&self) -> bool {
        self.page_cache == Some(true)
    }

    /// An operator who has named an entry file has said how to route.
    pub fn htaccess(&self) -> Htaccess {
        let usual = self
            .entry_file
            .as_ref()
            .map_or(Htaccess::On, |_| Htaccess::Protect);
        self.htaccess.unwrap_or(usual)
    }
}

impl PoolSettings {
    pub fn is_worker_mode(&self) -> bool {
        self.worker_mode_enabled == Some(true)
    }

    pub fn is_wordpress(&self) -> bool {
        self.app_preset == Some(Preset::WordPress)
    }

    pub fn snapshot(&self) -> Option<Snapshot> {
        let verify = self.worker_snapshot_verify;
        (self.worker_snapshot == Some(true)).then_some(Snapshot { verify })
    }
}

impl TaskSettings {
    pub fn queue_capacity(&self) -> usize {
        match self.async_queue_capacity {
            0 => self.async_workers * QUEUE_SLOTS_PER_ASYNC_WORKER,
            capacity => capacity,
        }
    }

    /// Queued and running together.
    pub fn max_in_flight(&self) -> usize {
        self.async_workers * self.async_max_fibers
    }

    pub fn check_bootstrap(&self, report: &mut Report) {
        if let Some(file) = self.async_bootstrap.as_ref().filter(|file| !file.is_file()) {
            (report.errors).push(format!("ASYNC_BOOTSTRAP={file:?} is not a file"));
        }
    }
}

impl SharedSettings {
    pub fn for_heap(&self) -> Settings {
        Settings {
            enabled: self.shared_enabled,
            max_entries: self.shared_max_entries,
            max_bytes: self.shared_max_bytes,
            max_value_size: self.shared_max_value_size,
            max_channel_bytes: self.shared_max_channel_bytes,
            cycle_depth: self.shared_cycle_detect_depth,
            cycle_edges: self.shared_cycle_detect_edges,
            counts_operations: self.shared_metrics_enabled,
            lock_diagnostics: (self.shared_lock_diagnostics)
                .unwrap_or(Settings::default().lock_diagnostics),
            lock_poll_interval_ms: self.shared_lock_poll_interval_ms,
        }
    }
}
