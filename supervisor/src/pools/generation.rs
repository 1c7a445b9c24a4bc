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
use super::dispatcher::Pass;
use super::group::TASKS;
use super::prototype::{Prototype, Question};
use super::workers::{UNWIND_TIME, Workers};
use super::{Pool, TaskSubmitter, notices};
use crate::telemetry::site_label;

pub(super) enum Phase {
    Booting {
        waiter: oneshot::Sender<Result<EngineInfo, String>>,
        /// If set, it goes into service by then even without a worker, and keeps trying.
        serve_by: Option<Duration>,
        /// It boots at the server's start.
        is_first: bool,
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
    /// For the prototype, which may first have to wake.
    pub(super) question: Option<Question>,
    /// For each group of the pool, while there is a prototype.
    pub(super) workers: Vec<Workers>,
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
            question: None,
            workers: Vec::new(),
            tasks_in_flight: Arc::default(),
            engine: None,
            backoff: Backoff::default(),
            dying: Weak::new(),
            asked_for_replacement: false,
        }
    }

    pub(super) fn submitter(&self, pool: &Arc<Pool>) -> Option<TaskSubmitter> {
        self.boot.tasks.as_ref().map(|_| TaskSubmitter {
            pool: pool.clone(),
            generation: self.id,
            taken: self.tasks_in_flight.clone(),
        })
    }

    fn groups<'a>(&mut self, pass: &Pass<'a>) -> impl Iterator<Item = (&mut Workers, Pass<'a>)> {
        self.workers.iter_mut().zip(pass.for_each_group())
    }

    /// The group and the index of the worker that a control message names.
    fn find<'a>(&mut self, pass: &Pass<'a>, id: usize) -> Option<(&mut Workers, Pass<'a>, usize)> {
        let (workers, pass) = self.groups(pass).nth(id / FIRST_TASK_WORKER)?;
        Some((workers, pass, id - pass.group.first_index))
    }

    fn has_work(&self, pass: &Pass) -> bool {
        pass.table().has_any_of(self.id) || self.tasks_in_flight.load(Relaxed) > 0
    }

    /// Whether its workers are blocked for good, so that `successor` should run its queue.
    pub(super) fn must_hand_over_to(&self, successor: &Self) -> bool {
        self.asked_for_replacement && self.boot.document_root == successor.boot.document_root
    }

    /// While it boots, it starts as many workers as the load keeps busy in `others`.
    pub(super) fn prepare_to_succeed(&mut self, others: &[Self], now: Duration) {
        if let Some(workers) = self.workers.first_mut() {
            let serving = others.iter().find(|it| matches!(it.phase, Phase::Serving));
            workers.inherited_demand = (serving.and_then(|it| it.workers.first()))
                .filter(|_| matches!(self.phase, Phase::Booting { .. }))
                .map_or(0, |theirs| theirs.in_use(now));
        }
    }

    /// Takes in what the prototype and the workers have sent.
    pub(super) fn collect(&mut self, pass: &Pass, cx: &mut Context) {
        if self.workers.is_empty()
            && pass.now >= self.backoff.until
            && self.dying.strong_count() == 0
            && self.needs_workers()
        {
            match !pass.group.sleeps || self.is_called_for(pass) {
                true => self.launch(pass),
                // Whatever has failed before, the next request may try again.
                false => {
                    (pass.for_each_group()).for_each(|it| it.table().set_available(self.id, true))
                }
            }
        }
        if let Some(prototype) = &mut self.prototype
            && let Some(question) = self.question.take()
        {
            prototype.ask(question);
        }
        (self.groups(pass)).for_each(|(workers, pass)| workers.collect(&pass));
        if (self.prototype.as_mut()).is_some_and(|prototype| prototype.poll_stopped(cx))
            && matches!(self.phase, Phase::Serving)
        {
            tracing::warn!("PHP prototype process was stopped, replacing it");
            pass.pool.replacement_needed.notify_one();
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
                    if let Some((workers, pass, index)) = self.find(pass, worker) {
                        workers.on_exit(&pass, index, pid, failure);
                    }
                }
                Some(Event::Occupied { worker, with }) => {
                    if let Some((workers, pass, index)) = self.find(pass, worker) {
                        workers.on_diagnosis(&pass, index, with);
                    }
                }
                None => return self.on_failure(pass, None),
            }
        }
        self.conclude_boot(pass);
        if self.is_sleepy(pass) && self.prototype.is_some() {
            self.fall_asleep(pass);
        }
    }

    fn is_called_for(&self, pass: &Pass) -> bool {
        matches!(self.phase, Phase::Booting { .. })
            || self.question.is_some()
            // It counts as failing until a prototype has booted again.
            || self.backoff.has_failed()
            || self.has_work(pass)
    }

    pub(super) fn has_failed_to_wake(&self) -> bool {
        self.backoff.has_failed() || self.workers.iter().any(Workers::has_failed_to_start_one)
    }

    fn is_sleepy(&self, pass: &Pass) -> bool {
        pass.is_sleepy && matches!(self.phase, Phase::Serving)
    }

    /// The prototype goes last, when no worker is left that could take a request and die with it.
    fn fall_asleep(&mut self, pass: &Pass) {
        (self.groups(pass)).for_each(|(workers, pass)| workers.retire_all(&pass));
        if self.workers.iter().all(Workers::is_empty)
            && let Some(prototype) = self.prototype.take()
        {
            tracing::debug!("The site is idle, and sleeps until its next request");
            (self.workers, self.engine) = (Vec::new(), None);
            pass.pool.endings.spawn(prototype.dismiss());
            // The next pass finds it without a prototype, and opens its queue.
            pass.pool.dispatcher.wake();
        }
    }

    fn conclude_boot(&mut self, pass: &Pass) {
        let (
            Phase::Booting {
                waiter,
                serve_by,
                is_first,
            },
            Some(workers),
        ) = (&self.phase, self.workers.first())
        else {
            return;
        };
        let failed = workers.has_failed_to_start_one();
        if waiter.is_closed() || (failed && serve_by.is_none()) {
            let cause = match pass.group.resident {
                true => "the bootstrap in ENTRY_FILE did not reach its request loop",
                false => "a worker could not start",
            };
            return self.on_failure(pass, Some(cause.into()));
        }
        // The first generation has no other to fall back on, and requests need no async process.
        let tasks =
            (self.workers.get(TASKS).zip(pass.pool.groups.get(TASKS))).filter(|_| !*is_first);
        if tasks.is_some_and(|(workers, _)| workers.has_failed_to_start_one()) {
            return self.on_failure(pass, Some("an async process could not start".into()));
        }
        let done = (workers.ready() >= workers.minimum(pass)
            && tasks.is_none_or(|(workers, group)| workers.ready() >= group.min_workers))
            || serve_by.is_some_and(|moment| failed || pass.now >= moment);
        if let Some(engine) = self.engine.as_ref().filter(|_| done)
            && let Phase::Booting { waiter, .. } =
                std::mem::replace(&mut self.phase, Phase::Serving)
        {
            pass.table().set_available(self.id, workers.ready() > 0);
            let _ = waiter.send(Ok(engine.clone()));
        }
    }

    fn needs_workers(&self) -> bool {
        !matches!(self.phase, Phase::Unwinding { .. } | Phase::Ended)
    }

    fn launch(&mut self, pass: &Pass) {
        // By now the kernel has ended the last prototype's workers, so none can claim after this.
        for pass in pass.for_each_group() {
            pass.table().fail_orphans(self.id, |_| false);
        }
        match Prototype::launch(&pass.pool.launcher, &self.boot, &self.handles) {
            Ok(prototype) => {
                let (submitter, opcache) = (self.submitter(pass.pool), Arc::default());
                let workers = |_| Workers::new(self.id, submitter.clone(), Arc::clone(&opcache));
                self.workers = pass.for_each_group().map(workers).collect();
                self.prototype = Some(prototype);
            }
            Err(error) => {
                self.on_failure(pass, Some(format!("cannot start oxphp-worker: {error}")))
            }
        }
    }

    /// Gives up a boot. Later on, a new prototype takes over the queue, with all that waits in it.
    fn on_failure(&mut self, pass: &Pass, cause: Option<String>) {
        let had_booted = self.engine.take().is_some();
        for pass in pass.for_each_group() {
            let mut table = pass.table();
            table.fail_orphans(self.id, |_| false);
            table.set_available(self.id, had_booted);
        }
        self.backoff.fail(pass.now);
        let waiter = match std::mem::replace(&mut self.phase, Phase::Ended) {
            Phase::Booting { waiter, .. } => Some(waiter),
            phase => {
                self.phase = phase;
                None
            }
        };
        self.workers.clear();
        let ending = self.prototype.take().map(Prototype::dismiss);
        let dying = Arc::new(());
        self.dying = Arc::downgrade(&dying);
        let site = pass.pool.metrics.site;
        pass.pool
            .endings
            .spawn(site_label::during(site, async move {
                let ending = match ending {
                    Some(ending) => ending.await,
                    None => String::new(),
                };
                drop(dying);
                let cause = cause.unwrap_or(ending);
                match waiter {
                    Some(waiter) => _ = waiter.send(Err(cause)),
                    None => tracing::error!(cause, "PHP prototype process died, restarting it"),
                }
            }));
    }

    /// Wakes and starts the workers that its queue needs. Returns when to look again.
    pub(super) fn dispatch(&mut self, pass: &Pass, cx: &mut Context) -> Option<Duration> {
        let needs_workers = self.needs_workers();
        let Some(mut prototype) = self.prototype.take() else {
            return Some(self.backoff.until).filter(|&until| needs_workers && until > pass.now);
        };
        let (id, scales) = (
            self.id,
            needs_workers && self.engine.is_some() && !self.is_sleepy(pass),
        );
        let look_again = self.groups(pass).filter_map(|(workers, pass)| {
            let (to_wake, backlog) = {
                let mut table = pass.table();
                (table.announce(id), table.backlog(id))
            };
            workers.wake(to_wake, || pass.table().has_offers(id));
            let look_again = scales.then(|| workers.scale(&pass, backlog));
            for (mut command, descriptors) in workers.commands.drain(..) {
                if let Some(worker) = command.worker_mut() {
                    *worker += pass.group.first_index;
                }
                prototype.send(command, descriptors);
            }
            look_again?
        });
        let look_again = look_again.min();
        self.prototype.insert(prototype).poll_flush(cx);
        look_again
    }

    pub(super) fn is_at_rest(&mut self, pass: &Pass) -> bool {
        let is_asleep = self.prototype.is_none() && self.dying.strong_count() == 0;
        matches!(self.phase, Phase::Serving)
            && if pass.group.sleeps {
                is_asleep
            } else {
                self.prototype.is_some()
            }
            && (self.groups(pass)).all(|(workers, pass)| workers.is_at_rest(pass.group.min_workers))
    }

    pub(super) fn tick(&mut self, pass: &Pass) {
        let holders = self.workers.iter().filter(|it| it.holds_cache()).count();
        let (serving, mut is_locked_out) = (matches!(self.phase, Phase::Serving), false);
        for (workers, pass) in self.groups(pass) {
            workers.cache_held_elsewhere = holders > usize::from(workers.holds_cache());
            workers.tick(&pass, serving);
            is_locked_out |= workers.has_met_an_orphaned_lock();
        }
        if serving && is_locked_out && !std::mem::replace(&mut self.asked_for_replacement, true) {
            tracing::warn!("A dead worker has left an APCu lock held, starting a new generation");
            pass.pool.replacement_needed.notify_one();
        }
        self.drain(pass);
    }

    fn drain(&mut self, pass: &Pass) {
        let until = match self.phase {
            Phase::Draining { until, shutdown } => {
                let done = self.users.strong_count() == 0 && !self.has_work(pass);
                if !done && pass.now < until {
                    if shutdown {
                        self.cancel(pass, false);
                    }
                    return;
                }
                until.max(pass.now) + UNWIND_TIME
            }
            Phase::Unwinding { until } => until,
            _ => return,
        };
        self.cancel(pass, true);
        let mut busy = self.has_work(pass);
        for (workers, pass) in self.groups(pass).filter(|(_, pass)| pass.group.resident) {
            workers.retire_all(&pass);
            busy |= workers.live() > 0;
        }
        self.phase = match busy && pass.now < until {
            true => Phase::Unwinding { until },
            false => Phase::Ended,
        };
    }

    fn cancel(&mut self, pass: &Pass, everything: bool) {
        let mut groups = self.workers.iter_mut();
        for pass in pass.for_each_group() {
            let indexes = pass.table().cancel(self.id, everything);
            if let Some(workers) = groups.next() {
                indexes.into_iter().for_each(|index| workers.alert(index));
            }
        }
    }

    /// Once a second.
    pub(super) fn scan(&mut self, pass: &Pass) {
        if let (Some(workers), Some(engine)) = (self.workers.first_mut(), &self.engine) {
            workers.scan(pass, Duration::from_secs(engine.opcache_restart_patience));
        }
    }

    pub(super) fn end(self, pass: &Pass) {
        (pass.for_each_group()).for_each(|pass| pass.table().close_lane(self.id));
        if let Some(prototype) = self.prototype {
            pass.pool.endings.spawn(prototype.dismiss());
        }
    }
}
