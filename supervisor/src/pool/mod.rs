//! The worker processes, and the way that requests take to them and back.

mod backoff;
mod call;
mod desk;
mod dispatcher;
mod flights;
mod generation;
mod notices;
mod prototype;
mod workers;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use shm_proto::Bell;
use shm_proto::control::{Boot, EngineInfo, Resident};
use shm_proto::queue::{MAX_SLOTS, Publisher};
use shm_proto::script::Options;
use shm_proto::shared::Heap;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::{Notify, oneshot};
use tokio_util::task::TaskTracker;

use crate::admission::{Admission, Limits, QueueState};
use crate::config::{Sizing, Variables};
use crate::metrics::{METRICS, Metrics};
use crate::routing::Router;
use crate::worker_executable::WorkerExecutable;
use call::Recipient;
pub use call::{Call, Delivery, Failure};
use desk::AsyncCrew;
pub use desk::{Desk, Place};
use flights::Flights;
pub use flights::Submission;
use generation::{Generation, Phase};
pub use workers::{UNWIND_TIME, WorkerStatus};

/// How long the first bootstrap may keep the server from answering at all.
const FIRST_BOOT_TIME: Duration = Duration::from_secs(5);

/// The clock that the workers read too.
fn now() -> Duration {
    Duration::from_nanos(shm_proto::monotonic_nanos())
}

struct Rules {
    min_workers: usize,
    max_workers: usize,
    idle_time: Duration,
    drain_time: Duration,
    resident: bool,
    /// The most requests that one worker holds.
    concurrency: usize,
    max_memory_bytes: u64,
    /// What its seats count from in control messages.
    first_seat: usize,
    metrics: &'static Metrics,
    snapshot: Option<shm_proto::control::Snapshot>,
}

impl Rules {
    fn is_for_tasks(&self) -> bool {
        self.first_seat > 0
    }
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
    _in_use: Arc<()>,
}

#[derive(Clone, Copy)]
pub struct Health {
    pub has_workers: bool,
    pub stalled: bool,
}

impl Health {
    pub const FINE: Self = Self {
        has_workers: true,
        stalled: false,
    };

    pub fn is_fine(self) -> bool {
        self.has_workers && !self.stalled
    }
}

pub struct Status {
    pub queue: QueueState,
    pub unanswered: usize,
    pub stalled: bool,
    pub workers: Vec<WorkerStatus>,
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
        let resident = variables.is_worker_mode();
        let concurrency = if resident {
            variables.worker_max_concurrency
        } else {
            1
        };
        let shared = crate::shared::settings(variables);
        let rules = Rules {
            min_workers: sizing.min_workers,
            max_workers: sizing.max_workers,
            idle_time: variables.php_workers_idle_seconds,
            drain_time: variables.drain_timeout_seconds,
            resident,
            concurrency,
            snapshot: variables.snapshot(),
            max_memory_bytes: variables.worker_max_memory_mib << 20,
            first_seat: 0,
            metrics: &METRICS,
        };
        let pool = Arc::new(Self {
            heap,
            boot: Boot {
                // A request keeps its memory from the queue until its last frame has been read.
                queue_slots: (2 * (sizing.queue_capacity + sizing.max_workers * concurrency))
                    .min(MAX_SLOTS),
                document_root: Default::default(),
                superglobals: variables.superglobals_enabled,
                response_buffer_bytes: variables.response_buffer_bytes,
                hooks: variables.hooks(),
                shared,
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
            rules,
            async_crew: AsyncCrew::new(variables),
            last_generation: AtomicU64::new(0),
            dispatcher: AtomicWaker::new(),
            endings: TaskTracker::new(),
            replacement_needed: Notify::new(),
            generation_ended: Notify::new(),
        });
        // SAFETY: a bell owns its descriptor, and never changes it.
        let bell = unsafe { AsyncFd::register_with_interest(Bell::new()?, Interest::READABLE) }?;
        tokio::spawn(dispatcher::run(pool.clone(), bell, executable));
        Ok(pool)
    }

    /// Starts a generation beside any others, and returns once its workers are ready. The first
    /// has no other to fall back on, so it also returns if its bootstrap fails or is slow.
    pub async fn boot(self: &Arc<Self>, router: &Router) -> Result<Entrance> {
        let boot = Boot {
            document_root: router.document_root().into(),
            resident: router.bootstrap().map(|script| Resident {
                script_real_path: script.real_path().into(),
                script_name: script.name,
                script_filename: script.file.into(),
                max_concurrency: self.rules.concurrency,
                max_memory_bytes: self.rules.max_memory_bytes,
                snapshot: self.rules.snapshot,
                report_statics: self.rules.snapshot.is_none()
                    && tracing::enabled!(tracing::Level::DEBUG),
            }),
            tasks: self.task_settings(router.document_root(), router.document_root(), None),
            ..self.boot.clone()
        };
        self.start_generation(boot).await
    }

    /// For a command-line script, which works in `root` and lies at `start`.
    pub async fn boot_for_script(
        self: &Arc<Self>,
        root: &Path,
        start: &Path,
        options: Options,
    ) -> Result<Entrance> {
        let boot = Boot {
            document_root: root.into(),
            tasks: self.task_settings(root, start, Some(options)),
            ..self.boot.clone()
        };
        self.start_generation(boot).await
    }

    fn task_settings(
        &self,
        root: &Path,
        start: &Path,
        options: Option<Options>,
    ) -> Option<shm_proto::tasks::Settings> {
        let crew = self.async_crew.as_ref()?;
        Some(shm_proto::tasks::Settings {
            queue_slots: crew.limits.in_flight.min(MAX_SLOTS),
            resident: Resident {
                max_memory_bytes: crew.rules.max_memory_bytes,
                ..crate::tasks::bootstrap(crew.bootstrap.as_deref(), root, start, crew.limits)
            },
            options,
        })
    }

    async fn start_generation(self: &Arc<Self>, boot: Boot) -> Result<Entrance> {
        let (queue, handles) =
            Publisher::create(boot.queue_slots).context("Cannot create the request queue")?;
        let mut handles = Vec::from(handles);
        handles.extend(self.heap.as_ref().map(Heap::share).transpose()?);
        let id = self.last_generation.fetch_add(1, Relaxed) + 1;
        let ((waiter, booted), in_use) = (oneshot::channel(), Arc::new(()));
        if let (Some(crew), Some(tasks)) = (&self.async_crew, &boot.tasks) {
            let (queue, more) =
                Publisher::create(tasks.queue_slots).context("Cannot create the task queue")?;
            crew.flights.lock().open_lane(id, queue, tasks.queue_slots);
            handles.extend(more);
        }
        self.flights.lock().open_lane(id, queue, boot.queue_slots);
        let generation = Generation::new(
            id,
            Phase::Booting {
                waiter,
                serve_by: (self.rules.resident && id == 1).then(|| now() + FIRST_BOOT_TIME),
            },
            Arc::downgrade(&in_use),
            boot,
            handles,
        );
        self.generations.lock().push(generation);
        self.dispatcher.wake();
        let engine = booted
            .await?
            .map_err(|cause| anyhow!("PHP failed to start ({cause})"))?;
        Ok(Entrance {
            pool: self.clone(),
            generation: id,
            engine,
            _in_use: in_use,
        })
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

    /// Returns when the engine's own shared memory is beyond use.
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

    pub fn wait_budget(&self) -> Duration {
        self.flights.lock().admission.budget.current()
    }

    pub fn health(&self) -> Health {
        let generations = self.generations.lock();
        let booted = (generations.iter()).filter(|it| !matches!(it.phase, Phase::Booting { .. }));
        Health {
            has_workers: (booted.filter_map(|generation| generation.workers.as_ref()))
                .any(|workers| workers.can_serve(self.rules.resident, now())),
            stalled: self.flights.lock().admission.stall.is_stalled(),
        }
    }

    /// Describes up to `max_requests` requests of each worker.
    pub fn status(&self, max_requests: usize) -> Status {
        let (mut generations, mut flights) = (self.generations.lock(), self.flights.lock());
        // A worker's last restore comes after its last frame, and wakes nobody.
        (generations.iter_mut().filter_map(|it| it.workers.as_mut()))
            .for_each(workers::Workers::observe_restores);
        Status {
            workers: (generations.iter().filter_map(|it| it.workers.as_ref()))
                .flat_map(|workers| workers.status(&mut flights, max_requests, now()))
                .collect(),
            queue: flights.admission.state(),
            unanswered: flights.unanswered(),
            stalled: flights.admission.stall.is_stalled(),
        }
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
