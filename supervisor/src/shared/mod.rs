//! The supervisor's part in `OxPHP\Shared\*`: its settings, and what operators can see of it.

pub mod metrics;
mod preview;
pub mod routes;

use serde_json::{Value, json};
use shm_proto::notice::Deadlock;
use shm_proto::shared::{Heap, Kind, LockDiagnostics, Settings};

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
pub fn create_heap(variables: &Variables) -> std::io::Result<Option<Heap>> {
    let settings = settings(variables);
    (settings.enabled.then(|| Heap::create(settings))).transpose()
}

/// For `/config`.
pub fn describe(variables: &Variables) -> Value {
    match variables.shared_enabled {
        true => json!({
            "enabled": true,
            "max_entries": variables.shared_max_entries,
            "max_bytes": variables.shared_max_bytes,
        }),
        false => json!({ "enabled": false }),
    }
}

/// 0 without a limit.
fn ratio(used: u64, limit: u64) -> f64 {
    match limit {
        0 => 0.0,
        _ => used as f64 / limit as f64,
    }
}

#[derive(Clone, Copy)]
struct Totals {
    count: u64,
    bytes: u64,
    operations: u64,
}

impl Totals {
    fn by_kind(heap: &Heap) -> [Self; Kind::ALL.len()] {
        // These come first, so that an entry which is freed meanwhile is not counted twice.
        let mut all = Kind::ALL.map(|kind| Self {
            count: 0,
            bytes: 0,
            operations: heap.past_operations(kind),
        });
        for view in heap.views() {
            let totals = &mut all[view.kind as usize];
            totals.count += 1;
            totals.bytes = totals.bytes.saturating_add(view.bytes());
            totals.operations = totals.operations.saturating_add(view.operations());
        }
        all
    }
}
