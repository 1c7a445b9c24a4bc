//! The profiler: which requests are profiled, and what becomes of their runs.
//!
//! A thread of its own encodes and stores each run after its response.

mod destination;
mod directory;
mod formats;
mod push;
mod routes;
mod run;
mod settings;
mod store;
mod triggers;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use shm_proto::spans::SpanTree;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::config::{ProfileFormat, ProfilerSettings};
use crate::telemetry::metrics::Metrics;
use crate::telemetry::recording::{Consumer, Record};
pub use destination::Destination;
use push::Pusher;
use routes::Routes;
use run::Run;
pub use settings::{check, for_workers};
use store::Store;
pub use triggers::Triggers;

const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

/// For the runs that wait for the thread. Even the smallest counts as `MIN_CHARGE`.
const BACKLOG_BYTES: u32 = 256 << 20;
const MIN_CHARGE: usize = 256 << 10;

/// How long the last runs may hold up the end of the server.
const FLUSH_TIME: Duration = Duration::from_secs(5);

type RunJob = (Arc<Record>, OwnedSemaphorePermit);

pub struct Profiler {
    metrics: &'static Metrics,
    jobs: mpsc::Sender<RunJob>,
    backlog: Arc<Semaphore>,
    pusher: Option<Arc<Pusher>>,
    pub routes: Arc<Routes>,
}

impl Profiler {
    /// `None` while it is off. Call it as the serving user.
    pub fn start(
        settings: &ProfilerSettings,
        destination: Option<Destination>,
        metrics: &'static Metrics,
    ) -> Result<Option<Arc<Self>>> {
        if !settings.profiler_enabled {
            return Ok(None);
        }
        let store = Store::open(settings, metrics).with_context(|| {
            let path = &settings.profiler_output_dir;
            format!("PROFILER_OUTPUT_DIR={path:?} cannot be used")
        })?;
        let store = Arc::new(store);
        let config = settings::describe(settings, destination.as_ref());
        let routes = Arc::new(Routes::new(settings, store.clone(), config)?);
        let pusher = destination.map(|it| Arc::new(Pusher::new(it, metrics)));
        let ((jobs, inbox), its_pusher) = (mpsc::channel(), pusher.clone());
        let thread = std::thread::Builder::new().name("oxphp-profiler".into());
        thread.spawn(move || work(&inbox, &store, its_pusher.as_ref()))?;
        Ok(Some(Arc::new(Self {
            metrics,
            jobs,
            backlog: Arc::new(Semaphore::new(BACKLOG_BYTES as usize)),
            pusher,
            routes,
        })))
    }

    /// Stores and pushes what is queued. Call it once the last request has ended.
    pub async fn stop(&self) {
        let flushing = async {
            let _ = self.backlog.acquire_many(BACKLOG_BYTES).await;
            if let Some(pusher) = &self.pusher {
                pusher.finish().await;
            }
        };
        if tokio::time::timeout(FLUSH_TIME, flushing).await.is_err() {
            tracing::warn!("Some profiles were not stored or pushed before the server stopped");
        }
    }
}

impl Consumer for Profiler {
    fn accept(&self, record: &Arc<Record>) {
        if !SpanTree::peek_counts(&record.encoded_spans).profiled {
            return;
        }
        let charge = record.encoded_spans.len().max(MIN_CHARGE) as u32;
        match self.backlog.clone().try_acquire_many_owned(charge) {
            Ok(permit) => _ = self.jobs.send((record.clone(), permit)),
            Err(_) => self.metrics.profiler_disk_drops_total.inc(),
        }
    }
}

fn work(jobs: &Receiver<RunJob>, store: &Store, pusher: Option<&Arc<Pusher>>) {
    let mut next_sweep = Instant::now();
    loop {
        if Instant::now() >= next_sweep {
            store.sweep();
            next_sweep = Instant::now() + SWEEP_INTERVAL;
        }
        let (record, _permit) = match jobs.recv_timeout(next_sweep - Instant::now()) {
            Ok(job) => job,
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => return,
        };
        let Some(run) = Run::new(record) else {
            continue;
        };
        store.add(&run);
        // Last, so that whoever sees a run counted can also fetch it.
        run.count(store.metrics);
        if let Some(pusher) = pusher {
            pusher.push(&run);
        }
    }
}
