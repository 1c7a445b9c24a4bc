//! The supervisor's allocator, and what makes it give memory back.

use std::time::Duration;

pub use mimalloc::MiMalloc as Allocator;

/// By itself it looks for long-unused memory only once in many thousand allocations, so a server
/// that falls quiet after a burst would stay at its peak.
pub async fn keep_releasing() {
    loop {
        tokio::time::sleep(Duration::from_secs(2)).await;
        mimalloc::collect(false);
    }
}
