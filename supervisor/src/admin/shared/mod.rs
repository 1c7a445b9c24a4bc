//! What operators can see of `OxPHP\Shared\*`.

pub mod metrics;
mod preview;
pub mod routes;

use serde_json::{Value, json};
use shm_proto::shared::{Heap, Kind};

use crate::config::SharedSettings;

/// For `/config`.
pub fn describe(settings: &SharedSettings) -> Value {
    match settings.shared_enabled {
        true => json!({
            "enabled": true,
            "max_entries": settings.shared_max_entries,
            "max_bytes": settings.shared_max_bytes,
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
