//! Lets the requests in flight finish, for as long as `DRAIN_TIMEOUT_SECONDS` allows.

use std::time::{Duration, Instant};

use super::connection::Shared;
use crate::pool::UNWIND_TIME;

pub(super) async fn drain(shared: &Shared, time: Duration) {
    // Scripts count too, since they may be at work after an early response.
    let remaining = || {
        (
            shared.connections.len(),
            shared.pool.as_ref().map_or(0, |pool| pool.in_flight()),
        )
    };
    let start = Instant::now();
    let emptied = || async {
        loop {
            // Requests that are still at work keep the use of their channels and pools.
            if let Some(heap) = shared.pool.as_ref().and_then(|pool| pool.heap.as_ref())
                && (remaining().1 as u64 <= heap.closable_waits() || start.elapsed() >= time / 2)
            {
                heap.stop();
            }
            if remaining() == (0, 0) {
                break;
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let (active_connections, in_flight_requests) = remaining();
    shared.connections.close_all();
    if let Some(pool) = &shared.pool {
        // The pool cancels its scripts by itself when the time is up.
        pool.drain_all_but(None);
    }
    if (active_connections, in_flight_requests) != (0, 0) {
        tracing::info!(
            active_connections,
            in_flight_requests,
            "Draining in-flight connections"
        );
    }
    if tokio::time::timeout(time, emptied()).await.is_err() {
        let (remaining_connections, in_flight_requests) = remaining();
        tracing::warn!(
            remaining_connections,
            in_flight_requests,
            "Drain timeout reached, cancelling in-flight requests"
        );
        let _ = tokio::time::timeout(UNWIND_TIME, emptied()).await;
    }
    tracing::info!("All connections drained");
}
