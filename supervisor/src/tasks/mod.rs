//! Async tasks: from the process that dispatches one, through the pool, and back.

mod line;
mod promise;
mod script;

use std::ffi::OsString;
use std::path::Path;

use prometheus::proto::MetricFamily;
use shm_proto::control::Resident;

use crate::config::{Report, Variables};
use crate::metrics::METRICS;
pub use line::open_line;
pub use script::start_beside_script;

const QUEUE_SLOTS_PER_WORKER: usize = 64;

#[derive(Clone, Copy)]
pub struct Limits {
    pub workers: usize,
    pub queue_capacity: usize,
    pub max_fibers: usize,
    /// Queued and running together.
    pub in_flight: usize,
}

impl Limits {
    pub fn new(variables: &Variables) -> Self {
        let (workers, max_fibers) = (variables.async_workers, variables.async_max_fibers);
        Self {
            workers,
            queue_capacity: match variables.async_queue_capacity {
                0 => workers * QUEUE_SLOTS_PER_WORKER,
                capacity => capacity,
            },
            max_fibers,
            in_flight: workers * max_fibers,
        }
    }
}

pub fn check_bootstrap(variables: &Variables, report: &mut Report) {
    if let Some(file) = (variables.async_bootstrap.as_ref()).filter(|file| !file.is_file()) {
        report.check::<()>(Err(format!("ASYNC_BOOTSTRAP={file:?} is not a file")));
    }
}

/// How async processes start. They work in `root`, and look for Composer from `start` upwards.
pub fn bootstrap(chosen: Option<&Path>, root: &Path, start: &Path, limits: Limits) -> Resident {
    let nearest = || {
        (start.ancestors())
            .map(|directory| directory.join("vendor/autoload.php"))
            .find(|file| file.is_file())
    };
    let file = (chosen.map(Path::to_owned).or_else(nearest))
        .map(|file| file.canonicalize().unwrap_or(file));
    Resident {
        script_filename: root.join("").into(),
        script_real_path: file.map_or(OsString::new(), OsString::from),
        max_concurrency: limits.max_fibers,
        ..Resident::default()
    }
}

/// Each group appears once it has something to say.
pub fn metrics(limits: Limits, in_flight: usize) -> Vec<MetricFamily> {
    METRICS.async_tasks_in_flight.set(in_flight as i64);
    (METRICS.async_tasks_in_flight_limit).set(limits.in_flight as i64);
    let offered =
        METRICS.async_tasks_dispatched_total.get() + METRICS.async_tasks_rejected_total.get();
    let discarded = METRICS.async_output_discarded_bytes_total.get();
    [
        (&METRICS.with_an_async_pool, limits.workers > 0),
        (&METRICS.after_a_task, offered > 0),
        (&METRICS.after_task_output, discarded > 0),
    ]
    .into_iter()
    .filter(|&(_, shown)| shown)
    .flat_map(|(registry, _)| registry.gather())
    .collect()
}
