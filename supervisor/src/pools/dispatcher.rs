//! The one task that reads the workers' rings, wakes them, and keeps the pool's clocks.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use parking_lot::MutexGuard;
use shm_proto::Bell;
use tokio::io::unix::AsyncFd;
use tokio::time::{Instant, Sleep};

use super::admission::{LOOK_INTERVAL, PoolSample, SCAN_INTERVAL};
use super::generation::{Generation, Phase};
use super::group::{REQUESTS, WorkerGroup};
use super::request_table::RequestTable;
use super::sleep::SleepTimer;
use super::spin_wait::SpinWait;
use super::{Pool, now};

/// How often deadlines and drains are checked. An idle pool keeps no clock running.
const TICK: Duration = Duration::from_millis(50);

/// What one pass over the generations works with, for one group of each.
#[derive(Clone, Copy)]
pub(super) struct Pass<'a> {
    pub(super) now: Duration,
    /// The pool's processes have been idle for long enough to end.
    pub(super) is_sleepy: bool,
    pub(super) pool: &'a Arc<Pool>,
    pub(super) group: &'a WorkerGroup,
    pub(super) bell: &'a Bell,
}

impl<'a> Pass<'a> {
    pub(super) fn for_each_group(self) -> impl Iterator<Item = Self> {
        (self.pool.groups.iter()).map(move |group| Self { group, ..self })
    }

    pub(super) fn table(&self) -> MutexGuard<'a, RequestTable> {
        self.group.table.lock()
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
    tick: Every,
    look: Every,
    scan: Every,
    spin_wait: SpinWait,
    sleep_timer: SleepTimer,
    /// What the timer is set to.
    alarm: Option<Duration>,
}

pub(super) async fn run(pool: Arc<Pool>, bell: AsyncFd<Bell>) {
    let [tick, look, scan] = [TICK, LOOK_INTERVAL, SCAN_INTERVAL].map(Every::new);
    let mut dispatcher = Dispatcher {
        pool,
        bell,
        tick,
        look,
        scan,
        spin_wait: SpinWait::default(),
        sleep_timer: SleepTimer::default(),
        alarm: None,
    };
    let mut timer = pin!(tokio::time::sleep(Duration::ZERO));
    poll_fn(|cx| {
        let next_pass = dispatcher.pass(cx);
        dispatcher.set_alarm(timer.as_mut(), next_pass, cx);
        match dispatcher.pool.endings.is_closed() {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    })
    .await;
    // For what is still in its inbox.
    drop(dispatcher.pool.table(REQUESTS));
}

fn watch_for_stall(generations: &[Generation], table: &mut RequestTable, now: Duration) {
    // Those of a draining generation are idle for a good reason.
    let serving = (generations.iter()).filter(|it| matches!(it.phase, Phase::Serving));
    let workers = serving.filter_map(|generation| generation.workers.first());
    let sample = PoolSample {
        queued: table.admission.queued,
        refused: table.admission.shedding.total(),
        finished: table.finished(),
        idle: workers.map(|workers| workers.idle(table)).sum(),
    };
    if let Some(event) = table.admission.stall.scan(now, sample) {
        event.log(&table.admission.state(), sample.idle);
    }
}

impl Dispatcher {
    /// Does all that is due. Returns when something will be due without a wake-up.
    fn pass(&mut self, cx: &mut Context) -> Option<Duration> {
        let pool = &*self.pool;
        pool.dispatcher.register(cx.waker());
        while let Poll::Ready(Ok(mut rung)) = self.bell.poll_read_ready(cx) {
            rung.clear_ready();
        }
        let now = now();
        let pass = &Pass {
            now,
            is_sleepy: self.sleep_timer.is_due(pool, now),
            pool: &self.pool,
            group: &pool.groups[REQUESTS],
            bell: self.bell.get_ref(),
        };

        let mut generations = pool.generations.lock();
        let (tick, scan) = (self.tick.is_due(pass.now), self.scan.is_due(pass.now));
        if let Some((newest, others)) = generations.split_last_mut() {
            newest.prepare_to_succeed(others, pass.now);
        }
        for generation in generations.iter_mut() {
            generation.collect(pass, cx);
            if tick {
                generation.tick(pass);
            }
            if scan {
                generation.scan(pass);
            }
        }
        for ended in
            generations.extract_if(.., |generation| matches!(generation.phase, Phase::Ended))
        {
            ended.end(pass);
            pool.generation_ended.notify_waiters();
        }

        for pass in pass.for_each_group().skip(1) {
            pass.table().advance(pass.now);
        }
        let mut table = pass.table();
        if self.look.is_due(pass.now) {
            table.adapt_budget(pass.now);
        }
        let next_expiry = table.expire(pass.now);
        table.advance(pass.now);
        if scan && pass.group.resident {
            watch_for_stall(&generations, &mut table, pass.now);
        }
        let in_flight = table.len() + pool.tasks_in_flight.load(Relaxed);
        if (self.spin_wait).stays_awake(table.len(), table.submitted(), pass.now) {
            cx.waker().wake_by_ref();
        }
        table.expect_more(self.spin_wait.expects_more());
        let admission = &mut table.admission;
        if scan && let Some(event) = admission.shedding.scan(pass.now) {
            event.log(&admission.state());
        }
        let calm = in_flight == 0
            && admission.shedding.is_quiet()
            && admission.stall.is_quiet()
            && admission.budget.current() == admission.budget.ceiling();
        drop(table);

        let at_rest = calm && generations.iter_mut().all(|it| it.is_at_rest(pass));
        (generations
            .iter_mut()
            .filter_map(|it| it.dispatch(pass, cx)))
        .chain(next_expiry)
        .chain((!at_rest).then_some(self.tick.next))
        .min()
    }

    /// The timer only ever moves earlier. Ringing too soon costs one pass; moving it costs every pass.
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
