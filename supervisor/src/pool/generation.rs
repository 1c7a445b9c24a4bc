//! One prototype with its queue and workers, from boot to the end of its drain.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use shm_proto::control::{Boot, EngineInfo, Event};
use shm_proto::tasks::FIRST_TASK_WORKER;
use tokio::sync::oneshot;

use super::backoff::Backoff;
use super::dispatcher::Turn;
use super::prototype::Prototype;
use super::workers::{UNWIND_TIME, Workers};
use super::{Desk, Pool, notices};

pub(super) enum Phase {
    Booting {
        waiter: oneshot::Sender<Result<EngineInfo, String>>,
        /// If set, it goes into service by then even without a worker, and keeps trying.
        serve_by: Option<Duration>,
    },
    Serving,
    /// Finishing what it has. For a shutdown, event streams end at once.
    Draining {
        until: Duration,
        shutdown: bool,
    },
    /// Any scripts have been cancelled, and are running their shutdown functions. Resident
    /// workers run the code after their loop.
    Unwinding {
        until: Duration,
    },
    Ended,
}

pub(super) struct Generation {
    pub(super) id: u64,
    pub(super) phase: Phase,
    /// Alive while a request may still be routed here.
    users: Weak<()>,
    boot: Boot,
    /// What goes with `boot`.
    handles: Vec<OwnedFd>,
    pub(super) prototype: Option<Prototype>,
    /// `None` while there is no prototype.
    pub(super) workers: Option<Workers>,
    /// Also `None` without an async pool.
    pub(super) async_workers: Option<Workers>,
    tasks_in_flight: Arc<AtomicUsize>,
    /// Known once the prototype has booted.
    engine: Option<EngineInfo>,
    backoff: Backoff,
    /// Alive until the last prototype has been reaped. Its socket closes before its workers die.
    dying: Weak<()>,
    asked_for_replacement: bool,
}

impl Generation {
    pub(super) fn new(
        id: u64,
        phase: Phase,
        users: Weak<()>,
        boot: Boot,
        handles: Vec<OwnedFd>,
    ) -> Self {
        Self {
            id,
            phase,
            users,
            boot,
            handles,
            prototype: None,
            workers: None,
            async_workers: None,
            tasks_in_flight: Arc::default(),
            engine: None,
            backoff: Backoff::default(),
            dying: Weak::new(),
            asked_for_replacement: false,
        }
    }

    pub(super) fn desk(&self, pool: &Arc<Pool>) -> Option<Desk> {
        self.boot.tasks.as_ref().map(|_| Desk {
            pool: pool.clone(),
            generation: self.id,
            taken: self.tasks_in_flight.clone(),
        })
    }

    /// The request workers and any async processes, each with its view of the turn.
    fn crews<'a>(
        &'a mut self,
        turn: &'a Turn,
    ) -> impl Iterator<Item = (&'a mut Workers, &'a Turn<'a>)> {
        (self.workers.iter_mut().chain(&mut self.async_workers)).zip(turn.of_each_crew())
    }

    /// The crew and the seat of the worker that a control message names.
    fn crew_of<'a>(
        &'a mut self,
        turn: &'a Turn,
        worker: usize,
    ) -> Option<(&'a mut Workers, &'a Turn<'a>, usize)> {
        let (workers, turn) = self
            .crews(turn)
            .nth(usize::from(worker >= FIRST_TASK_WORKER))?;
        Some((workers, turn, worker - turn.rules.first_seat))
    }

    fn has_work(&self, turn: &Turn) -> bool {
        turn.flights.lock().has_any_of(self.id) || self.tasks_in_flight.load(Relaxed) > 0
    }

    /// Whether its workers are blocked for good, so that `successor` should run its queue.
    pub(super) fn must_hand_over_to(&self, successor: &Self) -> bool {
        self.asked_for_replacement && self.boot.document_root == successor.boot.document_root
    }

    /// While it boots, it starts as many workers as the load keeps busy in `others`.
    pub(super) fn prepare_to_succeed(&mut self, others: &[Self], now: Duration) {
        if let Some(workers) = &mut self.workers {
            let serving = others.iter().find(|it| matches!(it.phase, Phase::Serving));
            workers.inherited_demand = (serving.and_then(|it| it.workers.as_ref()))
                .filter(|_| matches!(self.phase, Phase::Booting { .. }))
                .map_or(0, |theirs| theirs.in_use(now));
        }
    }

    /// Takes in what the prototype and the workers have sent.
    pub(super) fn collect(&mut self, turn: &Turn, cx: &mut Context) {
        if self.workers.is_none()
            && turn.now >= self.backoff.until
            && self.dying.strong_count() == 0
            && self.needs_workers()
        {
            self.launch(turn);
        }
        (self.crews(turn)).for_each(|(workers, turn)| workers.collect(turn));
        if (self.prototype.as_mut()).is_some_and(|prototype| prototype.poll_stopped(cx))
            && matches!(self.phase, Phase::Serving)
        {
            tracing::warn!("PHP prototype process was stopped, replacing it");
            turn.replacement_needed.notify_one();
        }
        while let Some(prototype) = &mut self.prototype
            && let Poll::Ready(event) = prototype.poll_event(cx)
        {
            match event {
                Some(Event::Booted(engine)) => {
                    (self.engine, self.backoff) = (Some(engine), Backoff::default())
                }
                Some(Event::PostMaxSize(answer)) => prototype.pass_on(answer),
                Some(Event::Log(line)) => notices::log(&line, None),
                Some(Event::Exited {
                    worker,
                    pid,
                    failure,
                }) => {
                    if let Some((workers, turn, seat)) = self.crew_of(turn, worker) {
                        workers.on_exit(turn, seat, pid, failure);
                    }
                }
                Some(Event::Occupied { worker, with }) => {
                    if let Some((workers, turn, seat)) = self.crew_of(turn, worker) {
                        workers.on_diagnosis(turn, seat, with);
                    }
                }
                None => return self.on_failure(turn, None),
            }
        }
        self.conclude_boot(turn);
    }

    fn conclude_boot(&mut self, turn: &Turn) {
        let (Phase::Booting { waiter, serve_by }, Some(workers)) = (&self.phase, &self.workers)
        else {
            return;
        };
        let failed = workers.has_failed_to_start_one();
        if waiter.is_closed() || (failed && serve_by.is_none()) {
            let cause = match turn.rules.resident {
                true => "the bootstrap in ENTRY_FILE did not reach its request loop",
                false => "a worker could not start",
            };
            return self.on_failure(turn, Some(cause.into()));
        }
        // The first generation has no other to fall back on, and requests need no async process.
        let tasks = (self.async_workers.as_ref().zip(turn.for_tasks)).filter(|_| self.id > 1);
        if tasks.is_some_and(|(workers, _)| workers.has_failed_to_start_one()) {
            return self.on_failure(turn, Some("an async process could not start".into()));
        }
        let done = (workers.ready() >= workers.minimum(turn)
            && tasks.is_none_or(|(workers, turn)| workers.ready() >= turn.rules.min_workers))
            || serve_by.is_some_and(|moment| failed || turn.now >= moment);
        if let Some(engine) = self.engine.as_ref().filter(|_| done)
            && let Phase::Booting { waiter, .. } =
                std::mem::replace(&mut self.phase, Phase::Serving)
        {
            turn.flights
                .lock()
                .set_available(self.id, workers.ready() > 0);
            let _ = waiter.send(Ok(engine.clone()));
        }
    }

    fn needs_workers(&self) -> bool {
        !matches!(self.phase, Phase::Unwinding { .. } | Phase::Ended)
    }

    fn launch(&mut self, turn: &Turn) {
        // By now the kernel has ended the last prototype's workers, so none can claim after this.
        for turn in turn.of_each_crew() {
            turn.flights.lock().fail_orphans(self.id, |_| false);
        }
        match Prototype::launch(turn.executable, &self.boot, &self.handles) {
            Ok(prototype) => {
                let (desk, opcache) = (self.desk(turn.pool), Arc::default());
                let crew = || Workers::new(self.id, desk.clone(), Arc::clone(&opcache));
                (self.workers, self.async_workers) = (Some(crew()), turn.for_tasks.map(|_| crew()));
                self.prototype = Some(prototype);
            }
            Err(error) => {
                self.on_failure(turn, Some(format!("cannot start oxphp-worker: {error}")))
            }
        }
    }

    /// Gives up a boot. Later on, a new prototype takes over the queue, with all that waits in it.
    fn on_failure(&mut self, turn: &Turn, cause: Option<String>) {
        let had_booted = self.engine.take().is_some();
        for turn in turn.of_each_crew() {
            let mut flights = turn.flights.lock();
            flights.fail_orphans(self.id, |_| false);
            flights.set_available(self.id, had_booted);
        }
        self.backoff.fail(turn.now);
        let waiter = match std::mem::replace(&mut self.phase, Phase::Ended) {
            Phase::Booting { waiter, .. } => Some(waiter),
            phase => {
                self.phase = phase;
                None
            }
        };
        (self.workers, self.async_workers) = (None, None);
        let child = self.prototype.take().map(Prototype::dismiss);
        let dying = Arc::new(());
        self.dying = Arc::downgrade(&dying);
        turn.endings.spawn(async move {
            let ending = match child {
                Some(child) => child.finish().await,
                None => String::new(),
            };
            drop(dying);
            let cause = cause.unwrap_or(ending);
            match waiter {
                Some(waiter) => _ = waiter.send(Err(cause)),
                None => tracing::error!(cause, "PHP prototype process died, restarting it"),
            }
        });
    }

    /// Wakes and starts the workers that its queue needs. Returns when to look again.
    pub(super) fn dispatch(&mut self, turn: &Turn, cx: &mut Context) -> Option<Duration> {
        let needs_workers = self.needs_workers();
        let Some(mut prototype) = self.prototype.take() else {
            return Some(self.backoff.until).filter(|&until| needs_workers && until > turn.now);
        };
        let (id, staffs) = (self.id, needs_workers && self.engine.is_some());
        let look_again = self.crews(turn).filter_map(|(workers, turn)| {
            let (to_wake, backlog) = {
                let mut flights = turn.flights.lock();
                (flights.announce(id), flights.backlog(id))
            };
            workers.wake(to_wake);
            let look_again = staffs.then(|| workers.staff(turn, backlog));
            for (mut command, descriptors) in workers.commands.drain(..) {
                if let Some(worker) = command.worker_mut() {
                    *worker += turn.rules.first_seat;
                }
                prototype.send(command, descriptors);
            }
            look_again?
        });
        let look_again = look_again.min();
        self.prototype.insert(prototype).poll_flush(cx);
        look_again
    }

    pub(super) fn is_at_rest(&mut self, turn: &Turn) -> bool {
        matches!(self.phase, Phase::Serving)
            && self.prototype.is_some()
            && (self.crews(turn)).all(|(workers, turn)| workers.is_at_rest(turn.rules.min_workers))
    }

    pub(super) fn tick(&mut self, turn: &Turn) {
        if let (Some(workers), Some(others)) = (&mut self.workers, &mut self.async_workers) {
            workers.cache_held_elsewhere = others.holds_cache();
            others.cache_held_elsewhere = workers.holds_cache();
        }
        let (serving, mut is_locked_out) = (matches!(self.phase, Phase::Serving), false);
        for (workers, turn) in self.crews(turn) {
            workers.tick(turn, serving);
            is_locked_out |= workers.has_met_an_orphaned_lock();
        }
        if serving && is_locked_out && !std::mem::replace(&mut self.asked_for_replacement, true) {
            tracing::warn!("A dead worker has left an APCu lock held, starting a new generation");
            turn.replacement_needed.notify_one();
        }
        self.drain(turn);
    }

    fn drain(&mut self, turn: &Turn) {
        let until = match self.phase {
            Phase::Draining { until, shutdown } => {
                let done = self.users.strong_count() == 0 && !self.has_work(turn);
                if !done && turn.now < until {
                    if shutdown {
                        self.cancel(turn, false);
                    }
                    return;
                }
                until.max(turn.now) + UNWIND_TIME
            }
            Phase::Unwinding { until } => until,
            _ => return,
        };
        self.cancel(turn, true);
        let mut busy = self.has_work(turn);
        for (workers, turn) in self.crews(turn).filter(|(_, turn)| turn.rules.resident) {
            workers.retire_all(turn);
            busy |= workers.live() > 0;
        }
        self.phase = match busy && turn.now < until {
            true => Phase::Unwinding { until },
            false => Phase::Ended,
        };
    }

    fn cancel(&mut self, turn: &Turn, everything: bool) {
        let mut crews = self.workers.iter_mut().chain(&mut self.async_workers);
        for turn in turn.of_each_crew() {
            let seats = turn.flights.lock().cancel(self.id, everything);
            if let Some(workers) = crews.next() {
                seats.into_iter().for_each(|seat| workers.alert(seat));
            }
        }
    }

    /// Once a second.
    pub(super) fn scan(&mut self, turn: &Turn) {
        if let (Some(workers), Some(engine)) = (&mut self.workers, &self.engine) {
            workers.scan(turn, Duration::from_secs(engine.opcache_restart_patience));
        }
    }

    pub(super) fn end(self, turn: &Turn) {
        (turn.of_each_crew()).for_each(|turn| turn.flights.lock().close_lane(self.id));
        if let Some(prototype) = self.prototype {
            turn.endings.spawn(prototype.dismiss().finish());
        }
    }
}
