//! The worker processes, and the way that requests take to them and back.

mod backoff;
mod booting;
mod call;
mod desk;
mod dispatcher;
mod flights;
mod generation;
mod lookout;
mod notices;
mod prototype;
mod rules;
mod script_settings;
mod status;
mod workers;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use shm_proto::Bell;
use shm_proto::control::{Boot, EngineInfo};
use shm_proto::queue::MAX_SLOTS;
use shm_proto::shared::Heap;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::{Notify, Semaphore};
use tokio_util::task::TaskTracker;

use crate::admission::{Admission, Limits};
use crate::config::{Sizing, Variables};
use crate::worker_executable::WorkerExecutable;
use call::Recipient;
pub use call::{Call, Delivery, Failure};
use desk::AsyncCrew;
pub use desk::{Desk, Place};
use flights::Flights;
pub use flights::Submission;
use generation::{Generation, Phase};
use rules::Rules;
pub use status::{Health, Status};
pub use workers::{UNWIND_TIME, WorkerStatus};

/// The clock that the workers read too.
fn now() -> Duration {
    Duration::from_nanos(shm_proto::monotonic_nanos())
}

pub struct Pool {
    rules: Rules,
    /// Every generation's settings, but for its root and its bootstrap.
    boot: Boot,
    /// The one thing that outlives a generation.
    pub heap: Option<Heap>,
    /// Locked before `flights`, and hardly ever by anyone but the dispatcher.
    generations: Mutex<Vec<Generation>>,
    flights: Mutex<Flights>,
    async_crew: Option<AsyncCrew>,
    last_generation: AtomicU64,
    dispatcher: AtomicWaker,
    /// One at a time, so that clients cannot keep a prototype from its other work.
    questions: Arc<Semaphore>,
    /// Prototypes that have been told to end.
    endings: TaskTracker,
    replacement_needed: Notify,
    generation_ended: Notify,
}

/// A booted generation. One that drains waits for this to be dropped, or for its time to run out.
pub struct Entrance {
    pool: Arc<Pool>,
    generation: u64,
    pub engine: EngineInfo,
    post_max_sizes: script_settings::Known,
    _in_use: Arc<()>,
}

impl Pool {
    /// A pool with no generation yet.
    pub fn new(
        variables: &Variables,
        sizing: &Sizing,
        executable: WorkerExecutable,
    ) -> std::io::Result<Arc<Self>> {
        Self::with_heap(
            variables,
            sizing,
            executable,
            crate::shared::create_heap(variables)?,
        )
    }

    pub fn with_heap(
        variables: &Variables,
        sizing: &Sizing,
        executable: WorkerExecutable,
        heap: Option<Heap>,
    ) -> std::io::Result<Arc<Self>> {
        let limits = Limits {
            capacity: sizing.queue_capacity,
            max_waiting: sizing.queue_max_waiting,
            max_waiting_bytes: variables.queue_max_waiting_bytes,
        };
        let rules = Rules::for_requests(variables, sizing);
        let pool = Arc::new(Self {
            heap,
            boot: Boot {
                // A request keeps its memory from the queue until its last frame has been read.
                queue_slots: (2 * (sizing.queue_capacity + sizing.max_workers * rules.concurrency))
                    .min(MAX_SLOTS),
                document_root: Default::default(),
                superglobals: variables.superglobals_enabled,
                response_buffer_bytes: variables.response_buffer_bytes,
                request_timeout_seconds: variables.request_timeout_seconds.map(|it| it.as_secs()),
                write_reports: (variables.watch_paths.as_ref())
                    .map(|_| format!("oxphp-writes-{:x}", fastrand::u128(..))),
                hooks: variables.hooks(),
                shared: crate::shared::settings(variables),
                apm: crate::traces::apm(variables),
                profiler: crate::profiler::for_workers(variables),
                resident: None,
                tasks: None,
            },
            generations: Mutex::default(),
            flights: Mutex::new(Flights::new(
                Admission::new(limits, variables.queue_wait_timeout_ms),
                &rules,
            )),
            async_crew: AsyncCrew::new(variables, &rules),
            rules,
            last_generation: AtomicU64::new(0),
            dispatcher: AtomicWaker::new(),
            questions: Arc::new(Semaphore::new(1)),
            endings: TaskTracker::new(),
            replacement_needed: Notify::new(),
            generation_ended: Notify::new(),
        });
        // SAFETY: a bell owns its descriptor, and never changes it.
        let bell = unsafe { AsyncFd::register_with_interest(Bell::new()?, Interest::READABLE) }?;
        tokio::spawn(dispatcher::run(pool.clone(), bell, executable));
        Ok(pool)
    }

    /// Lets every generation but `keep` finish its requests and end. With none to keep, this is
    /// a shutdown.
    pub fn drain_all_but(&self, keep: Option<&Entrance>) {
        let keep = keep.map(|entrance| entrance.generation);
        let (deadline, shutdown) = (now() + self.rules.drain_time, keep.is_none());
        let mut generations = self.generations.lock();
        if let Some(kept) = generations
            .iter()
            .find(|generation| Some(generation.id) == keep)
        {
            for blocked in generations
                .iter()
                .filter(|old| old.id != kept.id && old.must_hand_over_to(kept))
            {
                self.flights.lock().transfer(blocked.id, kept.id);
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
        if self.rules.resident || self.async_crew.is_some() {
            self.let_workers_exit().await;
        }
        let generations = std::mem::take(&mut *self.generations.lock());
        for prototype in generations.into_iter().filter_map(|it| it.prototype) {
            self.endings.spawn(prototype.dismiss().finish());
        }
        self.endings.close();
        self.endings.wait().await;
    }

    /// Resident workers get what is left of the drain for the code after their loop.
    async fn let_workers_exit(&self) {
        self.drain_all_but(None);
        for generation in self.generations.lock().iter_mut() {
            if let Phase::Draining { until, .. } = generation.phase {
                let until = until + UNWIND_TIME;
                generation.phase = Phase::Unwinding { until };
            }
        }
        while !self.generations.lock().is_empty() {
            self.generation_ended.notified().await;
        }
    }

    /// Returns when the prototype, or the engine's own shared memory, is beyond use.
    pub async fn replacement_needed(&self) {
        self.replacement_needed.notified().await;
    }

    /// Scripts and async tasks that run or wait to, answered or not.
    pub fn in_flight(&self) -> usize {
        // In this order, since a script may hand over to a task between the two looks.
        let scripts = self.flights.lock().len();
        scripts + self.tasks_in_flight()
    }

    pub fn tasks_in_flight(&self) -> usize {
        self.async_crew.as_ref().map_or(0, AsyncCrew::in_flight)
    }

    /// The address to which PHP reports the files that it writes.
    pub fn write_reports(&self) -> Option<&str> {
        self.boot.write_reports.as_deref()
    }

    pub fn wait_budget(&self) -> Duration {
        self.flights.lock().admission.budget.current()
    }
}

impl Entrance {
    /// `None` without an async pool.
    pub fn desk(&self) -> Option<Desk> {
        let generations = self.pool.generations.lock();
        (generations.iter().find(|it| it.id == self.generation))?.desk(&self.pool)
    }

    pub fn submit(&self, request: Submission) -> Result<Call, Failure> {
        let (pool, (recipient, source)) = (self.pool.clone(), Recipient::new());
        let submitted = pool
            .flights
            .lock()
            .submit(self.generation, request, recipient, now());
        // The dispatcher runs after the tasks that are ready now, so one wake-up serves them all.
        pool.dispatcher.wake();
        Ok(Call {
            pool,
            is_task: false,
            id: submitted?,
            source,
        })
    }
}
