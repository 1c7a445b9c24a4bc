//! The supervisor's part in `OxPHP\Shared\*`: its settings, and what operators can see of it.

use shm_proto::notice::Deadlock;
use shm_proto::shared::{LockDiagnostics, Settings};

use crate::config::Variables;
use crate::config::parse::{self, Parsed};

pub fn parse_diagnostics(text: &str) -> Parsed<LockDiagnostics> {
    parse::word(text, &LockDiagnostics::ALL.map(|it| (it.name(), it)))
}

pub fn settings(variables: &Variables) -> Settings {
    Settings {
        enabled: variables.shared_enabled,
        max_entries: variables.shared_max_entries,
        max_bytes: variables.shared_max_bytes,
        max_value_size: variables.shared_max_value_size,
        max_channel_bytes: variables.shared_max_channel_bytes,
        cycle_depth: variables.shared_cycle_detect_depth,
        cycle_edges: variables.shared_cycle_detect_edges,
        counts_operations: variables.shared_metrics_enabled,
        lock_diagnostics: (variables.shared_lock_diagnostics)
            .unwrap_or(Settings::default().lock_diagnostics),
        lock_poll_interval_ms: variables.shared_lock_poll_interval_ms,
    }
}

pub fn log_deadlock(deadlock: &Deadlock) {
    tracing::warn!(
        event = "shared.deadlock_detected",
        start_thread = deadlock.waiting_worker,
        holder_thread = deadlock.holding_worker,
        mutex_ids = ?deadlock.mutexes,
        "Shared mutexes are deadlocked"
    );
}

/// `None` with shared state off.
pub fn create_heap(variables: &Variables) -> std::io::Result<Option<shm_proto::shared::Heap>> {
    let settings = settings(variables);
    (settings
        .enabled
        .then(|| shm_proto::shared::Heap::create(settings)))
    .transpose()
}
