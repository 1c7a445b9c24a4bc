//! The worker processes, and the way that requests take to them and back.

mod admission;
mod backoff;
mod booting;
mod call;
mod dispatcher;
mod generation;
mod group;
mod inbox;
mod notices;
mod prototype;
mod request_table;
mod script_settings;
mod sleep;
mod spin_wait;
mod status;
mod submitter;
pub mod tasks;
mod upload;
mod workers;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::task::AtomicWaker;
use parking_lot::{Mutex, MutexGuard};
use shm_proto::Bell;
use shm_proto::control::{Boot, EngineInfo};
use shm_proto::shared::Heap;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::{Notify, Semaphore};
use tokio_util::task::TaskTracker;

use crate::config::{ServerSettings, SharedSettings, SiteConfig, SiteSettings};
use crate::launcher::SiteLauncher;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::site_label;
use crate::topics::Hub;
pub use booting::{site_address, write_reports};
pub use call::{Call, Delivery, Failure};
use generation::{Generation, Phase};
use group::{REQUESTS, WorkerGroup};
use request_table::RequestTable;
pub use request_table::Submission;
pub use status::{Health, Status};
use submitter::{QueuePlace, TaskSubmitter};
pub use upload::Upload;
pub use workers::{UNWIND_TIME, WorkerStatus};

/// The clock that the workers read too.
fn now() -> Duration {
    Duration::from_nanos(shm_proto::monotonic_nanos())
}

pub struct Pool {
    pub launcher: SiteLauncher,
    groups: Vec<WorkerGroup>,
    settings: SiteSettings,
    metrics: &'static Metrics,
    /// Every generation's settings, but for its root and its bootstrap.
    boot: Boot,
    /// These two outlive the pool.
    pub heap: Option<Arc<Heap>>,
    hub: Arc<Hub>,
    /// Locked before any request table, and hardly ever by anyone but the dispatcher.
    generations: Mutex<Vec<Generation>>,
    /// Of all generations. A task that goes back into the queue counts throughout.
    tasks_in_flight: AtomicUsize,
    last_generation: AtomicU64,
    dispatcher: AtomicWaker,
    /// One at a time, so that clients cannot keep a prototype from its other work.
    questions: Arc<Semaphore>,
    /// Prototypes that have been told to end.
    endings: TaskTracker,
    replacement_needed: Notify,
    generation_ended: Notify,
    is_retiring: AtomicBool,
}

/// A booted generation. One that drains waits for this to be dropped, or for its time to run out.
pub struct GenerationHandle {
    pool: Arc<Pool>,
    generation: u64,
    pub engine: EngineInfo,
    post_max_sizes: script_settings::Known,
    _in_use: Arc<()>,
}

/// `None` with shared state off.
pub fn create_heap(settings: &SharedSettings) -> io::Result<Option<Heap>> {
    (settings
        .shared_enabled
        .then(|| Heap::create(settings.for_heap())))
    .transpose()
}

impl Pool {
    /// A pool with no generation yet.
    pub fn new(
        server: &ServerSettings,
        site: &SiteConfig,
        launcher: SiteLauncher,
        heap: Option<Arc<Heap>>,
        hub: Arc<Hub>,
        metrics: &'static Metrics,
    ) -> io::Result<Arc<Self>> {
        let groups = WorkerGroup::all(server, site, metrics);
        let pool = Arc::new(Self {
            launcher,
            boot: booting::common_settings(server, site, &groups[REQUESTS]),
            groups,
            settings: site.settings.clone(),
            metrics,
            heap,
            hub,
            generations: Mutex::default(),
            tasks_in_flight: AtomicUsize::new(0),
            last_generation: AtomicU64::new(0),
            dispatcher: AtomicWaker::new(),
            questions: Arc::new(Semaphore::new(1)),
            endings: TaskTracker::new(),
            replacement_needed: Notify::new(),
            generation_ended: Notify::new(),
            is_retiring: AtomicBool::new(false),
        });
        // SAFETY: a bell owns its descriptor, and never changes it.
        let bell = unsafe { AsyncFd::register_with_interest(Bell::new()?, Interest::READABLE) }?;
        let dispatcher = dispatcher::run(pool.clone(), bell);
        tokio::spawn(site_label::during(metrics.site, dispatcher));
        Ok(pool)
    }

    fn table(&self, group: usize) -> MutexGuard<'_, RequestTable> {
        self.groups[group].table.lock()
    }

    /// Lets the generations finish their requests and end, and ends event streams at once.
    pub fn shut_down(&self) {
        self.drain_all_but(None, true);
    }

    /// For a pool that a reload has replaced or removed. False if it has begun before.
    pub fn begin_to_retire(&self) -> bool {
        let is_news = !self.is_retiring.swap(true, Relaxed);
        if is_news {
            self.drain_all_but(None, false);
        }
        is_news
    }

    pub async fn stop_when_drained(&self) {
        self.wait_for_generations().await;
        self.stop().await;
    }

    fn drain_all_but(&self, keep: Option<u64>, shutdown: bool) {
        let drain_time = self.groups[REQUESTS].drain_time;
        let deadline = now() + drain_time;
        let mut generations = self.generations.lock();
        if let Some(kept) = generations.iter().find(|it| Some(it.id) == keep) {
            let others = generations.iter().filter(|old| old.id != kept.id);
            for blocked in others.filter(|old| old.must_hand_over_to(kept)) {
                self.table(REQUESTS).transfer(blocked.id, kept.id);
            }
        }
        for generation in generations.iter_mut() {
            generation.phase = match generation.phase {
                _ if keep == Some(generation.id) => continue,
                Phase::Booting { .. } => Phase::Ended,
                Phase::Serving => Phase::Draining {
                    until: deadline,
                    shutdown,
                },
                Phase::Draining { until, .. } => Phase::Draining { until, shutdown },
                Phase::Unwinding { .. } | Phase::Ended => continue,
            };
        }
        self.dispatcher.wake();
    }

    /// Ends every PHP process, and waits until they have gone.
    pub async fn stop(&self) {
        if self.groups.iter().any(|group| group.resident) {
            self.let_workers_exit().await;
        }
        let generations = std::mem::take(&mut *self.generations.lock());
        for prototype in generations.into_iter().filter_map(|it| it.prototype) {
            self.endings.spawn(prototype.dismiss());
        }
        self.endings.close();
        self.generation_ended.notify_waiters();
        self.dispatcher.wake();
        self.endings.wait().await;
    }

    /// Resident workers get what is left of the drain for the code after their loop.
    async fn let_workers_exit(&self) {
        self.shut_down();
        for generation in self.generations.lock().iter_mut() {
            if let Phase::Draining { until, .. } = generation.phase {
                let until = until + UNWIND_TIME;
                generation.phase = Phase::Unwinding { until };
            }
        }
        self.wait_for_generations().await;
    }

    async fn wait_for_generations(&self) {
        loop {
            let ended = self.generation_ended.notified();
            if self.generations.lock().is_empty() {
                return;
            }
            ended.await;
        }
    }

    /// Returns when the prototype, or the engine's own shared memory, is beyond use.
    pub async fn replacement_needed(&self) {
        self.replacement_needed.notified().await;
    }

    /// For when the replacement has failed.
    pub fn ask_for_replacement(&self) {
        self.replacement_needed.notify_one();
    }

    /// Scripts and async tasks that run or wait to, answered or not.
    pub fn in_flight(&self) -> usize {
        // In this order, since a script may hand over to a task between the two looks.
        let scripts = self.table(REQUESTS).len();
        scripts + self.tasks_in_flight.load(Relaxed)
    }

    pub fn wait_budget(&self) -> Duration {
        self.table(REQUESTS).admission.budget.current()
    }
}

impl GenerationHandle {
    /// `None` without an async pool.
    pub fn submitter(&self) -> Option<TaskSubmitter> {
        let generations = self.pool.generations.lock();
        (generations.iter().find(|it| it.id == self.generation))?.submitter(&self.pool)
    }

    pub fn submit(&self, request: Submission) -> Result<Call, Failure> {
        Call::start(&self.pool, REQUESTS, self.generation, request)
    }

    pub fn drain_others(&self) {
        self.pool.drain_all_but(Some(self.generation), false);
    }
}
