//! Lets the requests in flight finish, for as long as `DRAIN_TIMEOUT_SECONDS` allows.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::listeners::Listener;
use crate::pools::{Pool, UNWIND_TIME};

const LOOK_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Clone, Copy)]
struct Remaining {
    connections: usize,
    /// Scripts count too, since they may be at work after an early response.
    requests: usize,
}

impl Remaining {
    fn count(listener: &Listener, pools: &[Arc<Pool>]) -> Self {
        Self {
            connections: listener.connections.len(),
            requests: pools.iter().map(|pool| pool.in_flight()).sum(),
        }
    }

    fn is_empty(self) -> bool {
        self.connections == 0 && self.requests == 0
    }
}

pub(super) async fn drain(listener: &Listener, pools: &[Arc<Pool>], time: Duration) {
    // Taken first, so that the pool's own deadline, at which it cancels its scripts, is no earlier.
    let start = Instant::now();
    // Returns the last count from before `limit`: a later one would miss what was cancelled.
    let wait_until_empty = async |mut remaining: Remaining, limit: Duration| {
        loop {
            // Requests that are still at work keep the use of their channels and pools.
            for pool in pools {
                if let Some(heap) = &pool.heap
                    && (pool.in_flight() as u64 <= heap.closable_waits()
                        || start.elapsed() >= time / 2)
                {
                    heap.stop();
                }
            }
            if remaining.is_empty() {
                return remaining;
            }
            tokio::time::sleep(LOOK_INTERVAL).await;
            let counted = Remaining::count(listener, pools);
            if start.elapsed() >= limit {
                return remaining;
            }
            remaining = counted;
        }
    };
    let at_start = Remaining::count(listener, pools);
    listener.connections.close_all();
    for pool in pools {
        pool.shut_down();
    }
    if !at_start.is_empty() {
        tracing::info!(
            active_connections = at_start.connections,
            in_flight_requests = at_start.requests,
            "Draining in-flight connections"
        );
    }
    let at_deadline = wait_until_empty(at_start, time).await;
    if !at_deadline.is_empty() {
        tracing::warn!(
            remaining_connections = at_deadline.connections,
            in_flight_requests = at_deadline.requests,
            "Drain timeout reached, cancelling in-flight requests"
        );
        wait_until_empty(at_deadline, start.elapsed() + UNWIND_TIME).await;
    }
    tracing::info!("All connections drained");
}
