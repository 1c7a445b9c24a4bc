//! The one task that reads the workers' rings, wakes them, and keeps the pool's clocks.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use parking_lot::Mutex;
use shm_proto::Bell;
use tokio::io::unix::AsyncFd;
use tokio::sync::Notify;
use tokio::time::{Instant, Sleep};
use tokio_util::task::TaskTracker;

use super::flights::Flights;
use super::generation::{Generation, Phase};
use super::lookout::Lookout;
use super::{Pool, Rules, now};
use crate::admission::{LOOK_INTERVAL, SCAN_INTERVAL, Sample};
use crate::worker_executable::WorkerExecutable;

/// How often deadlines and drains are checked. An idle pool keeps no clock running.
const TICK: Duration = Duration::from_millis(50);

/// What one pass over the generations works with, for one crew of each.
#[derive(Clone, Copy)]
pub(super) struct Turn<'a> {
    pub(super) now: Duration,
    pub(super) pool: &'a Arc<Pool>,
    /// The same for the async processes.
    pub(super) for_tasks: Option<&'a Turn<'a>>,
    pub(super) rules: &'a Rules,
    pub(super) flights: &'a Mutex<Flights>,
    pub(super) bell: &'a Bell,
    pub(super) executable: &'a WorkerExecutable,
    pub(super) endings: &'a TaskTracker,
    pub(super) replacement_needed: &'a Notify,
}

impl Turn<'_> {
    /// For the request workers, then for any async processes.
    pub(super) fn of_each_crew(&self) -> impl Iterator<Item = &Turn<'_>> {
        std::iter::once(self).chain(self.for_tasks)
    }
}

struct Every {
    period: Duration,
    next: Duration,
}

impl Every {
    fn new(period: Duration) -> Self {
        Self {
            period,
            next: Duration::ZERO,
        }
    }

    fn is_due(&mut self, now: Duration) -> bool {
        let due = now >= self.next;
        if due {
            self.next = now + self.period;
        }
        due
    }
}

struct Dispatcher {
    pool: Arc<Pool>,
    bell: AsyncFd<Bell>,
    executable: WorkerExecutable,
    tick: Every,
    look: Every,
    scan: Every,
    lookout: Lookout,
    /// What the timer is set to.
    alarm: Option<Duration>,
}

pub(super) async fn run(pool: Arc<Pool>, bell: AsyncFd<Bell>, executable: WorkerExecutable) {
    let [tick, look, scan] = [TICK, LOOK_INTERVAL, SCAN_INTERVAL].map(Every::new);
    let mut dispatcher = Dispatcher {
        pool,
        bell,
        executable,
        tick,
        look,
        scan,
        lookout: Lookout::default(),
        alarm: None,
    };
    let mut timer = pin!(tokio::time::sleep(Duration::ZERO));
    poll_fn(|cx| {
        let next_turn = dispatcher.turn(cx);
        dispatcher.set_alarm(timer.as_mut(), next_turn, cx);
        Poll::Pending
    })
    .await
}

fn watch_for_stall(generations: &[Generation], flights: &mut Flights, now: Duration) {
    // Those of a draining generation are idle for a good reason.
    let serving = (generations.iter()).filter(|it| matches!(it.phase, Phase::Serving));
    let workers = serving.filter_map(|generation| generation.workers.as_ref());
    let sample = Sample {
        queued: flights.admission.queued,
        refused: flights.admission.shedding.total(),
        finished: flights.finished(),
        idle: workers.map(|workers| workers.idle(flights)).sum(),
    };
    if let Some(line) = flights.admission.stall.scan(now, sample) {
        line.log(&flights.admission.state(), sample.idle);
    }
}

impl Dispatcher {
    /// Does all that is due. Returns when something will be due without a wake-up.
    fn turn(&mut self, cx: &mut Context) -> Option<Duration> {
        let pool = &*self.pool;
        pool.dispatcher.register(cx.waker());
        while let Poll::Ready(Ok(mut rung)) = self.bell.poll_read_ready(cx) {
            rung.clear_ready();
        }
        let turn = Turn {
            now: now(),
            pool: &self.pool,
            for_tasks: None,
            rules: &pool.rules,
            flights: &pool.flights,
            bell: self.bell.get_ref(),
            executable: &self.executable,
            endings: &pool.endings,
            replacement_needed: &pool.replacement_needed,
        };
        let for_tasks = pool.async_crew.as_ref().map(|crew| Turn {
            rules: &crew.rules,
            flights: &crew.flights,
            ..turn
        });
        let turn = &Turn {
            for_tasks: for_tasks.as_ref(),
            ..turn
        };
        let mut generations = pool.generations.lock();
        let (tick, scan) = (self.tick.is_due(turn.now), self.scan.is_due(turn.now));
        if let Some((newest, others)) = generations.split_last_mut() {
            newest.prepare_to_succeed(others, turn.now);
        }
        for generation in generations.iter_mut() {
            generation.collect(turn, cx);
            if tick {
                generation.tick(turn);
            }
            if scan {
                generation.scan(turn);
            }
        }
        for ended in
            generations.extract_if(.., |generation| matches!(generation.phase, Phase::Ended))
        {
            ended.end(turn);
            pool.generation_ended.notify_one();
        }

        if let Some(turn) = turn.for_tasks {
            turn.flights.lock().advance(turn.now);
        }
        let mut flights = pool.flights.lock();
        if self.look.is_due(turn.now) {
            flights.adapt_budget(turn.now);
        }
        let next_expiry = flights.expire(turn.now);
        flights.advance(turn.now);
        if scan && pool.rules.resident {
            watch_for_stall(&generations, &mut flights, turn.now);
        }
        let in_flight = flights.len() + pool.tasks_in_flight();
        if (self.lookout).stays_awake(flights.len(), flights.submitted(), turn.now) {
            cx.waker().wake_by_ref();
        }
        let admission = &mut flights.admission;
        if scan && let Some(line) = admission.shedding.scan(turn.now) {
            line.log(&admission.state());
        }
        let calm = in_flight == 0
            && admission.shedding.is_quiet()
            && admission.stall.is_quiet()
            && admission.budget.current() == admission.budget.ceiling();
        drop(flights);

        let at_rest = calm
            && generations
                .iter_mut()
                .all(|generation| generation.is_at_rest(turn));
        let for_generations = generations
            .iter_mut()
            .filter_map(|generation| generation.dispatch(turn, cx))
            .min();
        [
            next_expiry,
            for_generations,
            (!at_rest).then_some(self.tick.next),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// The timer only ever moves earlier. Ringing too soon costs one turn; moving it costs each turn.
    fn set_alarm(
        &mut self,
        mut timer: Pin<&mut Sleep>,
        wanted: Option<Duration>,
        cx: &mut Context,
    ) {
        if timer.is_elapsed() {
            self.alarm = None;
        }
        if let Some(wanted) = wanted.filter(|&wanted| self.alarm.is_none_or(|alarm| wanted < alarm))
        {
            self.alarm = Some(wanted);
            timer
                .as_mut()
                .reset(Instant::now() + wanted.saturating_sub(now()));
            // A task that has used up its budget would not get its waker registered.
            if pin!(tokio::task::unconstrained(timer)).poll(cx).is_ready() {
                cx.waker().wake_by_ref();
            }
        }
    }
}
