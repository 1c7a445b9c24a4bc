//! One prototype with its queue and workers, from boot to the end of its drain.

use std::sync::Weak;
use std::task::{Context, Poll};
use std::time::Duration;

use shm_proto::control::{Boot, Command, EngineInfo, Event, Occupation};
use shm_proto::queue::Handles;
use tokio::sync::oneshot;

use super::dispatcher::Turn;
use super::notices;
use super::prototype::Prototype;
use super::workers::{Backoff, UNWIND_TIME, Workers};
use crate::metrics::METRICS;

const LONG_RUNNING: Duration = Duration::from_secs(60);

pub(super) enum Phase {
    Booting(oneshot::Sender<Result<EngineInfo, String>>),
    Serving,
    /// Finishing what it has. For a shutdown, event streams end at once.
    Draining {
        until: Duration,
        shutdown: bool,
    },
    /// Its scripts have been cancelled, and are running their shutdown functions.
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
    queue: Handles,
    /// `None` while there is no prototype.
    pub(super) workers: Option<Workers>,
    /// Known once the prototype has booted.
    engine: Option<EngineInfo>,
    backoff: Backoff,
    asked_for_replacement: bool,
}

impl Generation {
    pub(super) fn new(id: u64, phase: Phase, users: Weak<()>, boot: Boot, queue: Handles) -> Self {
        Self {
            id,
            phase,
            users,
            boot,
            queue,
            workers: None,
            engine: None,
            backoff: Backoff::default(),
            asked_for_replacement: false,
        }
    }

    /// Whether its workers are blocked for good, so that `successor` should run its queue.
    pub(super) fn must_hand_over_to(&self, successor: &Self) -> bool {
        self.asked_for_replacement && self.boot.document_root == successor.boot.document_root
    }

    /// Takes in what the prototype and the workers have sent.
    pub(super) fn collect(&mut self, turn: &Turn, cx: &mut Context) {
        if self.workers.is_none() && turn.now >= self.backoff.until {
            self.launch(turn);
        }
        let Some(workers) = &mut self.workers else {
            return;
        };
        workers.collect(turn);
        while let Poll::Ready(event) = workers.prototype.poll_event(cx) {
            match event {
                Some(Event::Booted(engine)) => {
                    (self.engine, self.backoff) = (Some(engine), Backoff::default())
                }
                Some(Event::Log(line)) => notices::log(&line, None),
                Some(Event::Exited {
                    worker,
                    pid,
                    failure,
                }) => workers.on_exit(turn, worker, pid, failure),
                Some(Event::Occupied { worker, with }) => {
                    let kind = match with {
                        Occupation::Waiting => "io",
                        Occupation::NativeCall => "c_call",
                        Occupation::PhpCode => "cpu",
                    };
                    METRICS
                        .worker_stuck_total
                        .with_label_values(&[&worker.to_string(), kind])
                        .inc();
                }
                None => return self.on_failure(turn, None),
            }
        }
        if let Phase::Booting(waiter) = &self.phase {
            if workers.has_failed_to_start_one() || waiter.is_closed() {
                self.on_failure(turn, Some("a worker could not start".into()));
            } else if let Some(engine) = self
                .engine
                .clone()
                .filter(|_| workers.is_at_rest(turn.rules.min_workers))
                && let Phase::Booting(waiter) = std::mem::replace(&mut self.phase, Phase::Serving)
            {
                let _ = waiter.send(Ok(engine));
            }
        }
    }

    fn launch(&mut self, turn: &Turn) {
        // By now the kernel has ended the last prototype's workers, so none can claim after this.
        turn.flights.lock().fail_orphans(self.id, |_| false);
        match Prototype::launch(turn.executable, &self.boot, &self.queue) {
            Ok(prototype) => self.workers = Some(Workers::new(self.id, prototype)),
            Err(error) => {
                self.on_failure(turn, Some(format!("cannot start oxphp-worker: {error}")))
            }
        }
    }

    /// Gives up a boot. Later on, a new prototype takes over the queue, with all that waits in it.
    fn on_failure(&mut self, turn: &Turn, cause: Option<String>) {
        let mut flights = turn.flights.lock();
        flights.fail_orphans(self.id, |_| false);
        flights.set_available(self.id, self.engine.take().is_some());
        self.backoff.fail(turn.now);
        let waiter = match std::mem::replace(&mut self.phase, Phase::Ended) {
            Phase::Booting(waiter) => Some(waiter),
            phase => {
                self.phase = phase;
                None
            }
        };
        let child = self
            .workers
            .take()
            .map(|workers| workers.prototype.dismiss());
        turn.endings.spawn(async move {
            let ending = match child {
                Some(child) => child.finish().await,
                None => String::new(),
            };
            let cause = cause.unwrap_or(ending);
            match waiter {
                Some(waiter) => _ = waiter.send(Err(cause)),
                None => tracing::error!(cause, "PHP prototype process died, restarting it"),
            }
        });
    }

    /// Wakes and starts the workers that its queue needs. Returns when to look again.
    pub(super) fn dispatch(&mut self, turn: &Turn, cx: &mut Context) -> Option<Duration> {
        let Some(workers) = &mut self.workers else {
            return Some(self.backoff.until);
        };
        let (to_wake, backlog) = {
            let mut flights = turn.flights.lock();
            (flights.announce(self.id), flights.backlog(self.id))
        };
        workers.wake(to_wake);
        let look_again = self
            .engine
            .as_ref()
            .and_then(|_| workers.staff(turn, backlog));
        workers.prototype.poll_flush(cx);
        look_again
    }

    pub(super) fn is_at_rest(&self, min_workers: usize) -> bool {
        matches!(self.phase, Phase::Serving)
            && self
                .workers
                .as_ref()
                .is_some_and(|workers| workers.is_at_rest(min_workers))
    }

    pub(super) fn tick(&mut self, turn: &Turn) {
        if let Some(workers) = &mut self.workers {
            workers.tick(turn);
            if matches!(self.phase, Phase::Serving)
                && workers.has_met_an_orphaned_lock(turn.now)
                && !std::mem::replace(&mut self.asked_for_replacement, true)
            {
                tracing::warn!(
                    "A dead worker has left an APCu lock held, starting a new generation"
                );
                turn.replacement_needed.notify_one();
            }
        }
        self.drain(turn);
    }

    fn drain(&mut self, turn: &Turn) {
        let (Phase::Draining { until, .. } | Phase::Unwinding { until }) = self.phase else {
            return;
        };
        let mut flights = turn.flights.lock();
        let (overdue, unwinding) = (
            turn.now >= until,
            matches!(self.phase, Phase::Unwinding { .. }),
        );
        let unused = unwinding || self.users.strong_count() == 0;
        if (unused && !flights.has_any_of(self.id)) || (unwinding && overdue) {
            self.phase = Phase::Ended;
            return;
        }
        if overdue || unwinding || matches!(self.phase, Phase::Draining { shutdown: true, .. }) {
            for worker in flights.cancel(self.id, overdue || unwinding) {
                self.workers
                    .iter_mut()
                    .for_each(|workers| workers.alert(worker));
            }
        }
        if overdue {
            self.phase = Phase::Unwinding {
                until: turn.now + UNWIND_TIME,
            };
        }
    }

    /// Once a second.
    pub(super) fn scan(&mut self, turn: &Turn) {
        let (Some(workers), Some(engine)) = (&mut self.workers, &self.engine) else {
            return;
        };
        let running = turn.flights.lock().running(self.id);
        let patience = Duration::from_secs(engine.opcache_restart_patience);
        workers
            .opcache
            .warn_if_overdue(patience, &running, turn.now);
        for request in running.iter().filter(|request| request.age > LONG_RUNNING) {
            let worker = request.worker;
            METRICS
                .worker_long_running_total
                .with_label_values(&[worker.to_string()])
                .inc();
            workers
                .prototype
                .send(Command::Diagnose { worker }, Vec::new());
        }
    }

    pub(super) fn end(self, turn: &Turn) {
        turn.flights.lock().close_lane(self.id);
        if let Some(workers) = self.workers {
            turn.endings.spawn(workers.prototype.dismiss().finish());
        }
    }
}
