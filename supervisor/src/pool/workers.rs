//! The worker processes of one prototype: starting, reading, timing, retiring and replacing them.

use std::time::Duration;

use shm_proto::Violation;
use shm_proto::channel::{Receiver, wake_idle};
use shm_proto::control::Command;
use shm_proto::frame::Frame;
use shm_proto::notice::Notice;

use super::dispatcher::Turn;
use super::notices::{self, OpcacheLog};
use super::prototype::Prototype;
use crate::metrics::METRICS;

/// How long a script may take to react to an interrupt before the server goes on without it.
pub const UNWIND_TIME: Duration = Duration::from_secs(2);

/// A request that has queued this long makes the pool grow. A fork takes about as long.
const GROW_AFTER: Duration = Duration::from_millis(5);

/// A worker that cannot get through the engine's locks in this time has met a dead worker's.
const LOCK_CHECK_TIME: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Starting {
        since: Duration,
        checks_locks: bool,
    },
    Ready,
    Retiring,
    /// Killed, but not yet reaped. Its ring is no longer read.
    Condemned,
}

struct Worker {
    channel: Receiver,
    state: State,
    pid: u32,
}

/// A pause between starts that doubles while they fail.
#[derive(Default)]
pub(super) struct Backoff {
    pause: Duration,
    pub(super) until: Duration,
}

impl Backoff {
    pub(super) fn fail(&mut self, now: Duration) {
        self.pause = (self.pause * 2).clamp(Duration::from_millis(100), Duration::from_secs(5));
        self.until = now + self.pause;
    }
}

pub(super) struct Workers {
    generation: u64,
    pub(super) prototype: Prototype,
    /// By worker id.
    seats: Vec<Option<Worker>>,
    backoff: Backoff,
    /// A worker has been killed, perhaps inside APCu, and no new one has checked since.
    suspect_locks: bool,
    pub(super) opcache: OpcacheLog,
}

impl Workers {
    pub(super) fn new(generation: u64, prototype: Prototype) -> Self {
        Self {
            generation,
            prototype,
            seats: Vec::new(),
            backoff: Backoff::default(),
            suspect_locks: false,
            opcache: OpcacheLog::default(),
        }
    }

    fn iter(&self) -> impl Iterator<Item = (usize, &Worker)> + Clone {
        self.seats
            .iter()
            .enumerate()
            .filter_map(|(id, seat)| Some((id, seat.as_ref()?)))
    }

    fn count(&self, matches: impl Fn(&Worker) -> bool) -> usize {
        self.iter().filter(|(_, worker)| matches(worker)).count()
    }

    /// The id and process id of each worker that has started and not been killed.
    pub(super) fn live(&self) -> impl Iterator<Item = (usize, u32)> {
        let live = self
            .iter()
            .filter(|(_, worker)| matches!(worker.state, State::Ready | State::Retiring));
        live.map(|(id, worker)| (id, worker.pid))
    }

    pub(super) fn has_failed_to_start_one(&self) -> bool {
        !self.backoff.pause.is_zero()
    }

    pub(super) fn has_met_an_orphaned_lock(&self, now: Duration) -> bool {
        let blocked = |worker: &Worker| matches!(worker.state, State::Starting { since, checks_locks: true } if now >= since + LOCK_CHECK_TIME);
        self.count(blocked) > 0
    }

    fn command(&mut self, command: Command) {
        self.prototype.send(command, Vec::new());
    }

    fn condemn(&mut self, id: usize) {
        if let Some(worker) = &mut self.seats[id] {
            worker.state = State::Condemned;
        }
        self.command(Command::Kill { worker: id });
    }

    pub(super) fn alert(&mut self, id: usize) {
        if let Some(Some(worker)) = self.seats.get(id) {
            worker.channel.alert();
            self.command(Command::Interrupt { worker: id });
        }
    }

    pub(super) fn on_exit(&mut self, turn: &Turn, id: usize, pid: i32, failure: Option<String>) {
        // What it finished writing before it died is still good.
        self.collect_from(turn, id);
        let Some(worker) = self.seats.get_mut(id).and_then(Option::take) else {
            return;
        };
        let mut flights = turn.flights.lock();
        match failure {
            Some(cause) => {
                let lost = flights
                    .running(self.generation)
                    .into_iter()
                    .find(|request| request.worker == id);
                let [request_id, method, path] = lost.map_or([None, None, None], |lost| {
                    [lost.id, lost.method, lost.path].map(Some)
                });
                tracing::error!(
                    worker_id = id,
                    pid,
                    cause,
                    request_id,
                    method,
                    path,
                    "Worker process died"
                );
                tracing::warn!("Dead workers detected, respawning");
                self.suspect_locks = true;
            }
            None if worker.state == State::Retiring => METRICS.workers_retired_total.inc(),
            None => tracing::info!(worker_id = id, pid, "Recycled workers detected"),
        }
        flights.fail_orphans(self.generation, |id| {
            matches!(self.seats.get(id), Some(Some(_)))
        });
        if matches!(worker.state, State::Starting { .. }) {
            self.backoff.fail(turn.now);
            flights.set_available(self.generation, self.iter().count() > 0);
        }
    }

    pub(super) fn collect(&mut self, turn: &Turn) {
        (0..self.seats.len()).for_each(|id| self.collect_from(turn, id));
    }

    fn collect_from(&mut self, turn: &Turn, id: usize) {
        if let Err(violation) = self.read_frames(turn, id) {
            tracing::error!(worker_id = id, %violation, "Worker process broke its ring, killing it");
            self.condemn(id);
        }
    }

    fn read_frames(&mut self, turn: &Turn, id: usize) -> Result<(), Violation> {
        let Some(Some(worker)) = self.seats.get_mut(id) else {
            return Ok(());
        };
        let channel = &mut worker.channel;
        channel.request_bell();
        if worker.state == State::Condemned || !channel.refresh()? {
            return Ok(());
        }
        let (flights, generation) = (turn.flights, self.generation);
        while let Some(frame) = channel.next_frame()? {
            match frame {
                Frame::Output(output) => {
                    flights
                        .lock()
                        .deliver(generation, id, channel.remote(), output)?
                }
                Frame::ReadBody { ticket, offset } => {
                    let upload = flights.lock().upload(generation, id, ticket)?;
                    upload.feed(offset, channel.remote().clone());
                }
                Frame::Notice(bytes) => match Notice::decode(&bytes)? {
                    Notice::Ready { pid } => {
                        (worker.state, worker.pid, self.backoff) =
                            (State::Ready, pid, Backoff::default());
                        flights.lock().set_available(generation, true);
                    }
                    Notice::Log(line) => notices::log(&line, Some(id)),
                    Notice::Opcache(state) => self.opcache.observe(state, turn.now),
                    Notice::Recycling { .. } => worker.state = State::Retiring,
                },
            }
        }
        Ok(())
    }

    pub(super) fn wake(&self, count: usize) {
        let ready = self
            .iter()
            .filter(|(_, worker)| worker.state == State::Ready);
        wake_idle(ready.map(|(_, worker)| &worker.channel), count);
    }

    /// Starts workers up to the minimum, and beyond it for requests that find all of them busy.
    /// Returns when to look again.
    pub(super) fn staff(
        &mut self,
        turn: &Turn,
        backlog: Option<(Duration, usize)>,
    ) -> Option<Duration> {
        let (present, rules) = (self.iter().count(), turn.rules);
        if present == rules.max_workers {
            return None;
        }
        let mut wanted = rules
            .min_workers
            .saturating_sub(present)
            .max(usize::from(self.suspect_locks));
        let mut look_again = None;
        match backlog {
            Some((oldest, demand)) if turn.now >= oldest + GROW_AFTER => {
                let spare = self.count(|worker| {
                    matches!(worker.state, State::Starting { .. })
                        || worker.channel.idle_since().is_some()
                });
                // At most doubling, since those that start now may already be enough.
                wanted = wanted.max(demand.min(present.max(1)).saturating_sub(spare));
                look_again = Some(turn.now + GROW_AFTER);
            }
            Some((oldest, _)) => look_again = Some(oldest + GROW_AFTER),
            None => {}
        }
        for _ in 0..wanted.min(rules.max_workers - present) {
            if turn.now < self.backoff.until {
                return Some(self.backoff.until);
            }
            if let Err(error) = self.spawn(turn) {
                tracing::error!(%error, "Cannot create a worker's channel");
                self.backoff.fail(turn.now);
                return Some(self.backoff.until);
            }
        }
        look_again
    }

    fn spawn(&mut self, turn: &Turn) -> std::io::Result<()> {
        let (channel, handles) = Receiver::create(turn.bell)?;
        let id = self
            .seats
            .iter()
            .position(Option::is_none)
            .unwrap_or_else(|| {
                self.seats.push(None);
                self.seats.len() - 1
            });
        let check_locks = std::mem::take(&mut self.suspect_locks);
        let state = State::Starting {
            since: turn.now,
            checks_locks: check_locks,
        };
        self.seats[id] = Some(Worker {
            channel,
            state,
            pid: 0,
        });
        self.prototype.send(
            Command::Spawn {
                worker: id,
                slot: id,
                check_locks,
            },
            handles.into(),
        );
        METRICS.workers_spawned_total.inc();
        Ok(())
    }

    /// Whether only a request can give `tick` something to do.
    pub(super) fn is_at_rest(&self, min_workers: usize) -> bool {
        self.iter().count() == min_workers
            && self.count(|worker| worker.state == State::Ready) == min_workers
    }

    pub(super) fn tick(&mut self, turn: &Turn) {
        let mut surplus = (self.count(|worker| worker.state == State::Ready))
            .saturating_sub(turn.rules.min_workers);
        let since = |nanos: Option<u64>| turn.now.checked_sub(Duration::from_nanos(nanos?));
        // From the top, so that the ids in use stay low.
        for id in (0..self.seats.len()).rev() {
            let Some(worker) = self.seats[id]
                .as_mut()
                .filter(|worker| worker.state != State::Condemned)
            else {
                continue;
            };
            if let Some(late) = since(worker.channel.deadline()) {
                self.enforce_deadline(turn, id, late);
            } else if surplus > 0
                && worker.state == State::Ready
                && since(worker.channel.idle_since())
                    .is_some_and(|idle| idle > turn.rules.idle_time)
            {
                (worker.state, surplus) = (State::Retiring, surplus - 1);
                worker.channel.retire();
            }
        }
    }

    fn enforce_deadline(&mut self, turn: &Turn, id: usize, late: Duration) {
        if late >= UNWIND_TIME {
            turn.flights.lock().give_up_on(self.generation, id);
        }
        if late >= UNWIND_TIME + turn.rules.drain_time {
            self.condemn(id);
        } else {
            self.command(Command::Interrupt { worker: id });
        }
    }
}
