//! The worker processes, and the way that requests take to them and back.

mod call;
mod dispatcher;
mod flights;
mod generation;
mod notices;
mod prototype;
mod workers;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use shm_proto::Bell;
use shm_proto::control::{Boot, EngineInfo};
use shm_proto::queue::Publisher;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::{Notify, oneshot};
use tokio_util::task::TaskTracker;

use crate::admission::{Admission, Limits, QueueState};
use crate::config::{Sizing, Variables};
use crate::worker_executable::WorkerExecutable;
use call::Recipient;
pub use call::{Call, Delivery, Failure};
use flights::Flights;
pub use flights::{Running, Submission};
use generation::{Generation, Phase};
pub use workers::UNWIND_TIME;

/// The clock that the workers read too.
fn now() -> Duration {
    Duration::from_nanos(shm_proto::monotonic_nanos())
}

struct Rules {
    min_workers: usize,
    max_workers: usize,
    idle_time: Duration,
    drain_time: Duration,
}

pub struct Pool {
    rules: Rules,
    /// Every generation's settings, but for its root.
    boot: Boot,
    /// Locked before `flights`, and hardly ever by anyone but the dispatcher.
    generations: Mutex<Vec<Generation>>,
    flights: Mutex<Flights>,
    last_generation: AtomicU64,
    dispatcher: AtomicWaker,
    /// Prototypes that have been told to end.
    endings: TaskTracker,
    replacement_needed: Notify,
}

/// A booted generation. One that drains waits for this to be dropped, or for its time to run out.
pub struct Entrance {
    pool: Arc<Pool>,
    generation: u64,
    pub engine: EngineInfo,
    _in_use: Arc<()>,
}

pub struct WorkerStatus {
    pub generation: u64,
    pub id: usize,
    pub pid: u32,
    pub requests: Vec<Running>,
}

pub struct Status {
    pub queue: QueueState,
    pub unanswered: usize,
    pub workers: Vec<WorkerStatus>,
}

impl Pool {
    /// A pool with no generation yet.
    pub fn new(
        variables: &Variables,
        sizing: &Sizing,
        executable: WorkerExecutable,
    ) -> std::io::Result<Arc<Self>> {
        let limits = Limits {
            capacity: sizing.queue_capacity,
            max_waiting: sizing.queue_max_waiting,
            max_waiting_bytes: variables.queue_max_waiting_bytes,
        };
        let pool = Arc::new(Self {
            rules: Rules {
                min_workers: sizing.min_workers,
                max_workers: sizing.max_workers,
                idle_time: variables.php_workers_idle_seconds,
                drain_time: variables.drain_timeout_seconds,
            },
            boot: Boot {
                // A request keeps its memory from the queue until its last frame has been read.
                queue_slots: (2 * (sizing.queue_capacity + sizing.max_workers))
                    .min(shm_proto::queue::MAX_SLOTS),
                document_root: Default::default(),
                superglobals: variables.superglobals_enabled,
                response_buffer_bytes: variables.response_buffer_bytes,
                resident: None,
            },
            generations: Mutex::default(),
            flights: Mutex::new(Flights::new(Admission::new(
                limits,
                variables.queue_wait_timeout_ms,
            ))),
            last_generation: AtomicU64::new(0),
            dispatcher: AtomicWaker::new(),
            endings: TaskTracker::new(),
            replacement_needed: Notify::new(),
        });
        // SAFETY: a bell owns its descriptor, and never changes it.
        let bell = unsafe { AsyncFd::register_with_interest(Bell::new()?, Interest::READABLE) }?;
        tokio::spawn(dispatcher::run(pool.clone(), bell, executable));
        Ok(pool)
    }

    /// Starts a generation beside any others, and returns once its workers are ready.
    pub async fn boot(self: &Arc<Self>, document_root: &std::path::Path) -> Result<Entrance> {
        let boot = Boot {
            document_root: document_root.into(),
            ..self.boot.clone()
        };
        let (queue, handles) =
            Publisher::create(boot.queue_slots).context("Cannot create the request queue")?;
        let id = self.last_generation.fetch_add(1, Relaxed) + 1;
        let ((waiter, booted), in_use) = (oneshot::channel(), Arc::new(()));
        self.flights.lock().open_lane(id, queue, boot.queue_slots);
        let generation = Generation::new(
            id,
            Phase::Booting(waiter),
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
                Phase::Booting(_) => Phase::Ended,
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
        let generations = std::mem::take(&mut *self.generations.lock());
        for workers in generations
            .into_iter()
            .filter_map(|generation| generation.workers)
        {
            self.endings.spawn(workers.prototype.dismiss().finish());
        }
        self.endings.close();
        self.endings.wait().await;
    }

    /// Returns when the engine's own shared memory is beyond use.
    pub async fn replacement_needed(&self) {
        self.replacement_needed.notified().await;
    }

    /// Scripts that run or wait to, answered or not.
    pub fn in_flight(&self) -> usize {
        self.flights.lock().len()
    }

    pub fn wait_budget(&self) -> Duration {
        self.flights.lock().admission.budget.current()
    }

    pub fn status(&self) -> Status {
        let (generations, mut flights) = (self.generations.lock(), self.flights.lock());
        let mut workers = Vec::new();
        for generation in generations.iter() {
            let mut running = flights.running(generation.id);
            for (id, pid) in generation.workers.iter().flat_map(|workers| workers.live()) {
                let requests = running
                    .extract_if(.., |request| request.worker == id)
                    .collect();
                workers.push(WorkerStatus {
                    generation: generation.id,
                    id,
                    pid,
                    requests,
                });
            }
        }
        Status {
            queue: flights.admission.state(),
            unanswered: flights.unanswered(),
            workers,
        }
    }
}

impl Entrance {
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
            id: submitted?,
            source,
        })
    }
}
