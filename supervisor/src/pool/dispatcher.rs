//! The one task that reads the workers' rings, wakes them, times them and replaces them.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use shm_proto::channel::{Receiver, wake_idle};
use shm_proto::control::{Command, EngineInfo, Event};
use shm_proto::frame::Frame;
use shm_proto::notice::Notice;
use shm_proto::{Bell, Violation, monotonic_nanos};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::oneshot;
use tokio::time::{Instant, Sleep};

use super::Pool;
use super::notices::{self, OpcacheLog};
use super::prototype::{Launcher, Prototype};
use crate::config::Config;

/// How often deadlines are checked. The clock runs only while there is something to check.
const TICK: Duration = Duration::from_millis(100);

/// How long a script may ignore its interrupt before its client is answered without it.
const UNWIND_TIME: Duration = Duration::from_secs(2);

const MAX_BACKOFF: Duration = Duration::from_secs(5);

/// A place in the pool. Its index is the worker's id.
enum Seat {
    Vacant {
        until: Instant,
    },
    Taken(Worker),
    /// Killed, but not yet reaped. Its ring is no longer read.
    Condemned,
}

struct Worker {
    channel: Receiver,
    ready: bool,
}

impl Seat {
    fn worker(&self) -> Option<&Worker> {
        match self {
            Self::Taken(worker) => Some(worker),
            _ => None,
        }
    }
}

pub(super) struct Dispatcher {
    pool: Arc<Pool>,
    launcher: Launcher,
    prototype: Option<Prototype>,
    /// Known once the prototype has booted.
    engine: Option<EngineInfo>,
    seats: Vec<Seat>,
    bell: AsyncFd<Bell>,
    tick: Pin<Box<Sleep>>,
    ticking: bool,
    /// The pause before the next start, which grows while starts fail.
    backoff: Duration,
    kill_after: Duration,
    opcache: OpcacheLog,
}

impl Dispatcher {
    pub(super) async fn start(
        pool: Arc<Pool>,
        launcher: Launcher,
        config: &Config,
    ) -> Result<(Self, EngineInfo)> {
        let until = Instant::now();
        let mut dispatcher = Self {
            pool,
            prototype: Some(launcher.launch().context("Cannot start oxphp-worker")?),
            launcher,
            engine: None,
            seats: (0..config.sizing.min_workers)
                .map(|_| Seat::Vacant { until })
                .collect(),
            // SAFETY: a bell owns its descriptor, and never changes it.
            bell: unsafe { AsyncFd::register_with_interest(Bell::new()?, Interest::READABLE) }
                .map_err(std::io::Error::from)?,
            tick: Box::pin(tokio::time::sleep(TICK)),
            ticking: false,
            backoff: Duration::ZERO,
            kill_after: UNWIND_TIME + config.variables.drain_timeout_seconds,
            opcache: OpcacheLog::default(),
        };
        let started = poll_fn(|cx| {
            let failed = dispatcher.poll_turn(cx).is_ready() || !dispatcher.backoff.is_zero();
            let ready = |seat: &Seat| seat.worker().is_some_and(|worker| worker.ready);
            match failed || dispatcher.seats.iter().all(ready) {
                true => Poll::Ready(dispatcher.engine.clone().filter(|_| !failed)),
                false => Poll::Pending,
            }
        });
        match started.await {
            Some(engine) => Ok((dispatcher, engine)),
            None => bail!("PHP failed to start ({})", dispatcher.end_prototype().await),
        }
    }

    pub(super) async fn run(mut self, mut stop: oneshot::Receiver<()>) {
        tokio::select! {
            biased;
            _ = &mut stop => {}
            () = self.keep_serving() => {}
        }
        self.end_prototype().await;
    }

    async fn keep_serving(&mut self) {
        loop {
            poll_fn(|cx| self.poll_turn(cx)).await;
            let cause = self.end_prototype().await;
            tracing::error!(cause, "PHP prototype process died, restarting it");
            if self.engine.take().is_none() {
                self.pool.flights.lock().fail_unstarted();
            }
            for id in 0..self.seats.len() {
                self.collect(id);
                self.seats[id] = Seat::Vacant {
                    until: Instant::now(),
                };
            }
            // The pause also lets the kernel finish off its workers, so none claims after the sweep.
            tokio::time::sleep(self.back_off()).await;
            self.pool.flights.lock().fail_orphans(|_| false);
            self.opcache = OpcacheLog::default();
            self.prototype = (self.launcher.launch())
                .inspect_err(|error| tracing::error!(%error, "Cannot start oxphp-worker"))
                .ok();
        }
    }

    async fn end_prototype(&mut self) -> String {
        match self.prototype.take() {
            Some(prototype) => prototype.end().await,
            None => "not started".into(),
        }
    }

    fn back_off(&mut self) -> Duration {
        self.backoff = (self.backoff * 2).clamp(TICK, MAX_BACKOFF);
        self.backoff
    }

    /// Does all that is due. Ready only when the prototype has gone.
    fn poll_turn(&mut self, cx: &mut Context) -> Poll<()> {
        self.pool.dispatcher.register(cx.waker());
        while let Poll::Ready(Ok(mut rung)) = self.bell.poll_read_ready(cx) {
            rung.clear_ready();
        }
        loop {
            match self
                .prototype
                .as_mut()
                .map(|prototype| prototype.poll_event(cx))
            {
                Some(Poll::Ready(Some(event))) => self.on_event(event),
                Some(Poll::Pending) => break,
                _ => return Poll::Ready(()),
            }
        }
        if self.ticking && self.tick.as_mut().poll(cx).is_ready() {
            self.ticking = false;
            self.enforce_deadlines();
        }

        let mut vacancies = false;
        for id in 0..self.seats.len() {
            vacancies |= self.fill_if_vacant(id);
            self.collect(id);
        }
        let (to_wake, busy) = {
            let mut flights = self.pool.flights.lock();
            flights.publish_waiting();
            (flights.queue.announce(), !flights.is_empty())
        };
        let workers = self.seats.iter().filter_map(Seat::worker);
        wake_idle(workers.map(|worker| &worker.channel), to_wake);

        if (busy || vacancies) && !self.ticking {
            self.ticking = true;
            self.tick.as_mut().reset(Instant::now() + TICK);
            let _ = self.tick.as_mut().poll(cx);
        }
        if let Some(prototype) = &mut self.prototype {
            prototype.poll_flush(cx);
        }
        Poll::Pending
    }

    fn on_event(&mut self, event: Event) {
        match event {
            Event::Booted(engine) => self.engine = Some(engine),
            Event::Log(line) => notices::log(&line, None),
            Event::Exited {
                worker,
                pid,
                failure,
            } => self.on_exit(worker, pid, failure),
        }
    }

    fn on_exit(&mut self, id: usize, pid: i32, failure: Option<String>) {
        // What it finished writing before it died is still good.
        self.collect(id);
        match failure {
            Some(cause) => tracing::error!(worker_id = id, pid, cause, "Worker process died"),
            None => tracing::info!(worker_id = id, pid, "Worker process exited, replacing it"),
        }
        let pause = match self.seats[id].worker() {
            Some(worker) if !worker.ready => self.back_off(),
            _ => Duration::ZERO,
        };
        self.seats[id] = Seat::Vacant {
            until: Instant::now() + pause,
        };
        let is_alive = |id| matches!(self.seats.get(id), Some(Seat::Taken(_) | Seat::Condemned));
        self.pool.flights.lock().fail_orphans(is_alive);
    }

    /// Returns whether the seat was vacant.
    fn fill_if_vacant(&mut self, id: usize) -> bool {
        let Seat::Vacant { until } = self.seats[id] else {
            return false;
        };
        if self.engine.is_some() && until <= Instant::now() {
            self.seats[id] = match Receiver::create(self.bell.get_ref()) {
                Ok((channel, handles)) => {
                    self.command(Command::Spawn { worker: id }, handles.into());
                    Seat::Taken(Worker {
                        channel,
                        ready: false,
                    })
                }
                Err(error) => {
                    tracing::error!(worker_id = id, %error, "Cannot create a worker's channel");
                    Seat::Vacant {
                        until: Instant::now() + self.back_off(),
                    }
                }
            };
        }
        true
    }

    fn command(&mut self, command: Command, descriptors: Vec<std::os::fd::OwnedFd>) {
        if let Some(prototype) = &mut self.prototype {
            prototype.send(command, descriptors);
        }
    }

    fn condemn(&mut self, id: usize) {
        self.seats[id] = Seat::Condemned;
        self.command(Command::Kill { worker: id }, Vec::new());
    }

    fn collect(&mut self, id: usize) {
        if let Err(violation) = self.read_frames(id) {
            tracing::error!(worker_id = id, %violation, "Worker process broke its ring, killing it");
            self.condemn(id);
        }
    }

    fn read_frames(&mut self, id: usize) -> Result<(), Violation> {
        let Seat::Taken(Worker { channel, ready }) = &mut self.seats[id] else {
            return Ok(());
        };
        channel.request_bell();
        if !channel.refresh()? {
            return Ok(());
        }
        let flights = &self.pool.flights;
        while let Some(frame) = channel.next_frame()? {
            match frame {
                Frame::Output(output) => flights.lock().deliver(id, channel.remote(), output)?,
                Frame::ReadBody { ticket, offset } => {
                    let upload = flights.lock().upload(id, ticket)?;
                    upload.feed(offset, channel.remote().clone());
                }
                Frame::Notice(bytes) => match Notice::decode(&bytes)? {
                    Notice::Ready => (*ready, self.backoff) = (true, Duration::ZERO),
                    Notice::Log(line) => notices::log(&line, Some(id)),
                    Notice::Opcache(state) => self.opcache.observe(state, flights.lock().mark()),
                },
            }
        }
        Ok(())
    }

    fn enforce_deadlines(&mut self) {
        let now = monotonic_nanos();
        for id in 0..self.seats.len() {
            let deadline = self.seats[id]
                .worker()
                .and_then(|worker| worker.channel.deadline());
            let Some(late) = deadline.and_then(|deadline| now.checked_sub(deadline)) else {
                continue;
            };
            let late = Duration::from_nanos(late);
            if late >= UNWIND_TIME {
                self.pool.flights.lock().give_up_on(id);
            }
            if late >= self.kill_after {
                tracing::error!(
                    worker_id = id,
                    "Worker process is stuck past its deadline, killing it"
                );
                self.condemn(id);
            } else {
                self.command(Command::Interrupt { worker: id }, Vec::new());
            }
        }
        let patience = self
            .engine
            .as_ref()
            .map_or(0, |engine| engine.opcache_restart_patience);
        (self.opcache).warn_if_overdue(Duration::from_secs(patience), &self.pool.flights.lock());
    }
}
