//! Runs requests and coroutines as tasks, each on a fiber, until they wait.
//!
//! Code outside any task (a classic script, a bootstrap) is the *outer* task. It has no fiber, so
//! when it waits, it runs the others itself. Every task belongs to a *scope*, whose request state it
//! uses: the outer one, or that of a resident worker's request.
//!
//! A wake-up is only a hint. The task then checks for itself what it was waiting for.

mod reactor;
mod scopes;
mod waiting;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::os::fd::RawFd;

use php_sapi::Interruption;
use php_sapi::fiber::{self, Fiber, Parked};
use php_sapi::wrap::Wrapping;
use rustc_hash::FxHashMap;
use shm_proto::channel::Intake;
use shm_proto::monotonic_nanos;

use crate::host::with_exchange;
use crate::request::{Exchange, InFlight, Starved};
use reactor::Reactor;
pub(crate) use waiting::{Outcome, Wait, after, can_park, sleep_until, wait_until};

/// While there is always something to run, descriptors and timers are still checked this often.
const POLL_INTERVAL_NANOS: u64 = 100_000;

/// A task that tries `Fiber::suspend()` this often without parking in between is ended.
const MAX_REFUSED_SUSPENSIONS: u32 = 1000;

/// Also the coroutine id that scripts see. It is never reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TaskId(pub(crate) i64);

impl TaskId {
    pub(crate) const OUTER: Self = Self(-1);
}

struct Task {
    scope: TaskId,
    /// `None` while it runs, and for the outer task.
    fiber: Option<Parked>,
    /// It has not been woken since it began to wait.
    asleep: bool,
    refused_suspensions: u32,
    /// The descriptor that has woken it, and that one's events.
    woken_by: Option<(RawFd, i16)>,
}

impl Task {
    fn new(scope: TaskId) -> Self {
        Self {
            scope,
            fiber: None,
            asleep: false,
            refused_suspensions: 0,
            woken_by: None,
        }
    }
}

struct Tasks {
    all: FxHashMap<TaskId, Task>,
    ready: VecDeque<TaskId>,
}

impl Tasks {
    fn wake(&mut self, id: TaskId) -> Option<&mut Task> {
        let task = self.all.get_mut(&id)?;
        if std::mem::take(&mut task.asleep) && id != TaskId::OUTER {
            self.ready.push_back(id);
        }
        Some(task)
    }
}

struct Scheduler {
    tasks: Tasks,
    reactor: Reactor,
    /// Tasks whose response waits for its client, and those responses.
    starved: (Vec<TaskId>, Vec<Starved>),
    /// Waits that must let no further request in.
    exclusive_waits: usize,
    last_poll: u64,
}

thread_local! {
    /// Made at the first wait. Never borrowed across a switch or a call into the engine.
    static SCHEDULER: RefCell<Option<Scheduler>> = const { RefCell::new(None) };
    static CURRENT: Cell<TaskId> = const { Cell::new(TaskId::OUTER) };
    static LAST_ID: Cell<i64> = const { Cell::new(0) };
    /// The outer task is running the others.
    static DRIVING: Cell<bool> = const { Cell::new(false) };
}

fn with<T>(action: impl FnOnce(&mut Scheduler) -> T) -> T {
    SCHEDULER.with_borrow_mut(|scheduler| action(scheduler.get_or_insert_with(Scheduler::new)))
}

impl Scheduler {
    #[cold]
    fn new() -> Self {
        let reactor = with_exchange(|exchange| Reactor::new(Some(exchange.bell())));
        let outer = (TaskId::OUTER, Task::new(TaskId::OUTER));
        Self {
            tasks: Tasks {
                all: FxHashMap::from_iter([outer]),
                ready: VecDeque::new(),
            },
            reactor: (reactor.unwrap_or_else(|| Reactor::new(None)))
                .expect("the scheduler needs two descriptors"),
            starved: Default::default(),
            exclusive_waits: 0,
            last_poll: 0,
        }
    }

    fn current(&mut self) -> &mut Task {
        (self.tasks.all.get_mut(&CURRENT.get())).expect("a running task is listed")
    }

    /// Wakes the tasks whose wait is over. With an intake, it first sleeps until there may be one.
    fn poll(&mut self, sleep: Option<Intake>) {
        let Self {
            tasks,
            reactor,
            starved: (starved_tasks, starved),
            ..
        } = self;
        let must_look = reactor.is_watching();
        let mut poll = |sleep| {
            reactor.poll(sleep, |id, fd, events| {
                if let Some(task) = tasks.wake(id) {
                    task.woken_by = Some((fd, events.bits() as i16));
                }
            });
        };
        let mut slept = false;
        if let Some(intake) = sleep {
            let mut sleep = || {
                poll(true);
                slept = true;
            };
            with_exchange(|exchange| exchange.doze(intake, starved, &mut sleep))
                .unwrap_or_else(sleep);
        }
        if must_look && !slept {
            poll(false);
        }
        if reactor.has_timers() || must_look {
            self.last_poll = monotonic_nanos();
            reactor.expire(self.last_poll, |id| _ = tasks.wake(id));
        }
        with_exchange(|exchange| {
            for (&id, &starved) in starved_tasks.iter().zip(&*starved) {
                if exchange.is_granted(starved) {
                    tasks.wake(id);
                }
            }
            // Each task checks whether it is the one that has been cancelled.
            if exchange.channel().take_alert() {
                let all: Vec<_> = tasks.all.keys().copied().collect();
                all.into_iter().for_each(|id| _ = tasks.wake(id));
            }
        });
    }
}

pub(crate) fn install(functions: &Wrapping) {
    fiber::refuse_foreign_switches(functions, || {
        let refused = with(|scheduler| {
            scheduler.current().refused_suspensions += 1;
            scheduler.current().refused_suspensions
        });
        let endless = refused.is_multiple_of(MAX_REFUSED_SUSPENSIONS);
        if endless {
            crate::resident::note_failure("fiber refused to park".into());
        }
        endless
    });
}

pub(crate) fn current() -> TaskId {
    CURRENT.get()
}

/// Whether there is a task beside the outer one. False on any thread but the engine's.
pub(crate) fn has_tasks() -> bool {
    let any = |scheduler: &Scheduler| scheduler.tasks.all.len() > 1;
    SCHEDULER.with_borrow(|scheduler| scheduler.as_ref().is_some_and(any))
}

/// Has a task check its condition again. Does nothing for one that has ended.
pub(crate) fn wake(id: TaskId) {
    with(|scheduler| _ = scheduler.tasks.wake(id));
}

pub(crate) fn take_interruption() -> Option<Interruption> {
    with_exchange(Exchange::take_interruption).flatten()
}

/// Runs a task until it parks or ends. Its scope is loaded.
fn switch_to(id: TaskId, run: impl FnOnce() -> Option<Parked>) {
    let caller = CURRENT.replace(id);
    let parked = run();
    CURRENT.set(caller);
    with(|scheduler| match scheduler.tasks.all.get_mut(&id) {
        Some(task) if parked.is_some() => task.fiber = parked,
        _ => _ = scheduler.tasks.all.remove(&id),
    });
}

fn next_id() -> TaskId {
    LAST_ID.set(LAST_ID.get() + 1);
    TaskId(LAST_ID.get())
}

/// Proof that the outer task is running the others. Its own state is back once this is dropped.
pub(crate) struct Driver(());

impl Driver {
    /// `None` inside a task, and where no switch is possible.
    pub(crate) fn new() -> Option<Self> {
        (current() == TaskId::OUTER && can_park()).then(|| {
            DRIVING.set(true);
            Self(())
        })
    }

    /// Whether every wait so far lets a further request in.
    pub(crate) fn admits(&self) -> bool {
        with(|scheduler| scheduler.exclusive_waits == 0)
    }

    /// Runs `job` as the root of a new scope, up to its first wait. It finds the engine blank, and
    /// must leave it so.
    pub(crate) fn start_request(
        &self,
        fiber: Fiber,
        request: InFlight,
        job: impl FnOnce() + 'static,
    ) {
        let id = next_id();
        with(|scheduler| scheduler.tasks.all.insert(id, Task::new(id)));
        scopes::open(id, request);
        switch_to(id, || {
            fiber.start(|| {
                job();
                scopes::close();
            })
        });
    }

    /// Runs the tasks that are ready now, and returns whether there were any.
    pub(crate) fn run_ready(&self) -> bool {
        let count = with(|scheduler| scheduler.tasks.ready.len());
        for _ in 0..count {
            let next = with(|scheduler| {
                let id = scheduler.tasks.ready.pop_front()?;
                let task = scheduler.tasks.all.get_mut(&id)?;
                Some((id, task.scope, task.fiber.take()?))
            });
            if let Some((id, scope, fiber)) = next {
                scopes::load(scope);
                switch_to(id, || fiber.resume());
            }
        }
        count > 0
    }

    /// Between two stretches of work. It costs next to nothing while no task waits.
    pub(crate) fn poll_if_due(&self) {
        with(|scheduler| {
            let waits = scheduler.tasks.all.len() > 1;
            if waits && monotonic_nanos() >= scheduler.last_poll + POLL_INTERVAL_NANOS {
                scheduler.poll(None);
            }
        });
    }

    /// Sleeps until a task may be ready, or a request is on offer for this intake.
    pub(crate) fn sleep(&self, intake: Intake) {
        with(|scheduler| scheduler.poll(Some(intake)));
    }

    /// Runs PHP code between requests, with the outer task's state.
    pub(crate) fn outside_requests<T>(&self, action: impl FnOnce() -> T) -> T {
        scopes::load(TaskId::OUTER);
        action()
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        scopes::load(TaskId::OUTER);
        DRIVING.set(false);
    }
}
