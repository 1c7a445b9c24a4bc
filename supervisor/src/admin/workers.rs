//! `/__workers`: each worker process, and the requests that it holds.

use std::sync::Arc;

use serde_json::{Value, json};
use shm_proto::process::resident_bytes;

use crate::pools::WorkerStatus;
use crate::sites::Release;

/// How many of each worker's requests are listed.
const MAX_LISTED: usize = 1000;

pub(super) fn list(releases: &[Arc<Release>]) -> Value {
    let mut list = Vec::new();
    for release in releases {
        for worker in release
            .pool
            .iter()
            .flat_map(|it| it.status(MAX_LISTED).workers)
        {
            // Every site's PHP can ask, and a path may hold a token.
            let mut worker = describe(worker, release.site.metrics.site.is_none());
            if let Some(name) = release.site.metrics.site {
                worker["site"] = name.into();
            }
            list.push(worker);
        }
    }
    list.into()
}

fn describe(worker: WorkerStatus, shows_paths: bool) -> Value {
    let requests = (worker.requests.iter()).map(|request| {
        json!({ "request_id": request.id, "method": request.method, "path": shows_paths.then_some(&request.path), "age_seconds": request.age.as_secs_f64() })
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
