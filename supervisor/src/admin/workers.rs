//! `/__workers`: each worker process, and the requests that it holds.

use std::sync::Arc;

use serde_json::{Value, json};
use shm_proto::process::resident_bytes;

use crate::pools::{Pool, WorkerStatus};

/// How many of each worker's requests are listed.
const MAX_LISTED: usize = 1000;

pub(super) fn list(pools: &[Arc<Pool>]) -> Value {
    (pools.iter())
        .flat_map(|pool| pool.status(MAX_LISTED).workers)
        .map(describe)
        .collect()
}

fn describe(worker: WorkerStatus) -> Value {
    let requests = (worker.requests.iter()).map(|request| {
        json!({ "request_id": request.id, "method": request.method, "path": request.path, "age_seconds": request.age.as_secs_f64() })
    });
    json!({
        "slot": worker.slot,
        "pid": worker.pid,
        "generation": worker.generation,
        "memory_bytes": resident_bytes(worker.pid),
        "snapshot": worker.standing,
        "requests_in_flight": worker.held,
        "requests": requests.collect::<Value>(),
    })
}
