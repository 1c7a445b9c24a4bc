//! Runs requests and coroutines, each as a fiber, until they wait.
//!
//! The code on the main stack (a classic script, a bootstrap) counts as the *outer* fiber. It cannot
//! park, so when it waits, it runs the others itself. Every fiber belongs to a *scope*, whose request
//! state it uses: the outer one, or that of a resident worker's request.
//!
//! A wake-up is only a hint. The fiber then checks for itself what it was waiting for.

mod driver;
mod garbage;
mod grace;
mod parking;
mod reactor;
mod scopes;
mod spawning;
mod stalls;
mod termination;
mod wait_queue;
mod waiting;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::os::fd::RawFd;

use nix::sys::epoll::EpollFlags;
use php_sapi::fiber::{self, Parked};
use php_sapi::wrap::Wrapping;
use rustc_hash::FxHashMap;
use shm_proto::channel::Intake;
use shm_proto::monotonic_nanos;

use crate::channel::{self, Blocked, with_exchange};
pub(crate) use driver::Driver;
pub(crate) use garbage::divert_collection;
use grace::Grace;
pub(crate) use grace::{hurry, is_ending, with_grace};
use parking::WakeSource;
use reactor::Reactor;
pub(crate) use spawning::*;
pub(crate) use stalls::end_turn;
pub(crate) use termination::*;
pub(crate) use wait_queue::WaitQueue;
pub(crate) use waiting::{
    Outcome, Wait, after, can_park, join, outlast, require, sleep, wait_until,
};

/// A fiber that tries `Fiber::suspend()` this often without parking in between is ended.
const MAX_REFUSED_SUSPENSIONS: u32 = 1000;

/// Also the coroutine id that scripts see. It is never reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
pub(crate) struct FiberId(pub(crate) i64);

impl FiberId {
    pub(crate) const OUTER: Self = Self(-1);
    /// Stands for the reader of `watch_for_all`.
    const READER: Self = Self(0);
}

#[derive(Default)]
struct FiberState {
    scope: FiberId,
    /// The outer fiber for a root.
    parent: FiberId,
    root: FiberId,
    termination: Option<Termination>,
    was_terminated: bool,
    /// Another fiber has noticed an interruption that this one must raise.
    alerted: bool,
    grace: Grace,
    /// Its wait must time out now.
    hurried: bool,
    sealed: bool,
    /// What its wait, if any, depends on.
    source: WakeSource,
    /// `None` while it runs, and for the outer fiber.
    parked: Option<Parked>,
    /// It has not been woken since it began to wait.
    asleep: bool,
    refused_suspensions: u32,
    /// The descriptor that has woken it, and that one's events.
    woken_by: Option<(RawFd, i16)>,
}

impl FiberState {
    fn root(id: FiberId, scope: FiberId) -> Self {
        Self {
            scope,
            parent: FiberId::OUTER,
            root: id,
            ..Self::default()
        }
    }
}

struct Fibers {
    all: FxHashMap<FiberId, FiberState>,
    ready: VecDeque<FiberId>,
}

impl Fibers {
    fn wake(&mut self, id: FiberId) -> Option<&mut FiberState> {
        let fiber = self.all.get_mut(&id)?;
        if std::mem::take(&mut fiber.asleep) && id != FiberId::OUTER {
            self.ready.push_back(id);
        }
        Some(fiber)
    }

    fn wake_all(&mut self) {
        let all: Vec<_> = self.all.keys().copied().collect();
        all.into_iter().for_each(|id| _ = self.wake(id));
    }
}

/// How the layers above take part in scheduling. `lifecycle` fills it in.
pub(crate) struct Listener {
    /// Before a fiber runs, and after it has parked.
    pub(crate) switching: fn(),
    /// The state of a request, or else the outer one, is about to leave the engine.
    pub(crate) unloading: fn(is_request: bool),
    /// After each poll. The scheduler is borrowed, so only `wake` can wake a fiber.
    pub(crate) polled: fn(wake: Waker),
    /// Whether `upkeep` should run between fibers, with the outer state.
    pub(crate) is_upkeep_due: fn() -> bool,
    pub(crate) upkeep: fn(),
    /// Before a fiber parks. It may terminate fibers.
    pub(crate) check_cancellation: fn(),
    /// Throws the exception of `Termination::Cancel`.
    pub(crate) throw_cancellation: fn(),
}

pub(crate) type Waker<'a> = &'a mut dyn FnMut(FiberId);

struct Scheduler {
    fibers: Fibers,
    reactor: Reactor,
    /// Fibers whose response waits for its client, and those responses.
    blocked: Vec<(FiberId, Blocked)>,
    /// Waits that must let no further request in.
    exclusive_waits: usize,
    /// Waits that time or something outside this process can end.
    outside_waits: usize,
    /// Scopes in which one fiber waits in the middle of its output, with that fiber and with those
    /// that were ready meanwhile.
    frozen: FxHashMap<FiberId, (FiberId, Vec<FiberId>)>,
    last_poll: u64,
    /// See `watch_for_all`.
    reader: fn(Waker) -> bool,
}

thread_local! {
    /// Made at the first wait. Never borrowed across a switch or a call into the engine.
    static SCHEDULER: RefCell<Option<Scheduler>> = const { RefCell::new(None) };
    static LISTENER: Cell<Option<&'static Listener>> = const { Cell::new(None) };
    static CURRENT: Cell<FiberId> = const { Cell::new(FiberId::OUTER) };
    static LAST_ID: Cell<i64> = const { Cell::new(0) };
    /// Not counting the outer one. It can be read while the scheduler is borrowed.
    static FIBER_COUNT: Cell<usize> = const { Cell::new(0) };
}

fn listener() -> &'static Listener {
    LISTENER.get().expect("it is installed before any script")
}

fn with<T>(action: impl FnOnce(&mut Scheduler) -> T) -> T {
    SCHEDULER.with_borrow_mut(|scheduler| action(scheduler.get_or_insert_with(Scheduler::new)))
}

impl Scheduler {
    #[cold]
    fn new() -> Self {
        let reactor = with_exchange(|exchange| Reactor::new(Some(exchange.channel().bell())));
        let outer = FiberState::root(FiberId::OUTER, FiberId::OUTER);
        Self {
            fibers: Fibers {
                all: FxHashMap::from_iter([(FiberId::OUTER, outer)]),
                ready: VecDeque::new(),
            },
            reactor: (reactor.unwrap_or_else(|| Reactor::new(None)))
                .expect("the scheduler needs two descriptors"),
            blocked: Vec::new(),
            exclusive_waits: 0,
            outside_waits: 0,
            frozen: FxHashMap::default(),
            last_poll: 0,
            reader: |_| false,
        }
    }

    fn current(&mut self) -> &mut FiberState {
        (self.fibers.all.get_mut(&CURRENT.get())).expect("a running fiber is listed")
    }

    /// Wakes the fibers whose wait is over. With an intake, it first sleeps until there may be one.
    fn poll(&mut self, sleep: Option<Intake>) {
        let (fibers, reactor, blocked) = (&mut self.fibers, &mut self.reactor, &self.blocked);
        let must_look = reactor.is_watching();
        let mut readable = None;
        let mut poll = |sleep| {
            reactor.poll(sleep, |id, fd, events| {
                if let Some(fiber) = fibers.wake(id) {
                    fiber.woken_by = Some((fd, events.bits() as i16));
                } else if id == FiberId::READER {
                    readable = Some(fd);
                }
            });
        };
        let mut slept = false;
        if let Some(intake) = sleep {
            let mut sleep = || {
                poll(true);
                slept = true;
            };
            let responses = blocked.iter().map(|&(_, response)| response);
            with_exchange(|exchange| exchange.doze(intake, responses, &mut sleep))
                .unwrap_or_else(sleep);
        }
        if must_look && !slept {
            poll(false);
        }
        (listener().polled)(&mut |id| _ = fibers.wake(id));
        if let Some(fd) = readable.filter(|_| (self.reader)(&mut |id| _ = fibers.wake(id))) {
            let _ = reactor.watch(fd, FiberId::READER, EpollFlags::EPOLLIN);
        }
        if reactor.has_timers() || must_look {
            self.last_poll = monotonic_nanos();
            reactor.expire(self.last_poll, |id| _ = fibers.wake(id));
        }
        with_exchange(|exchange| {
            for &(id, response) in blocked {
                if exchange.is_granted(response) {
                    fibers.wake(id);
                }
            }
            // Each fiber checks whether it is the one that has been cancelled.
            if exchange.channel().take_alert() {
                fibers.wake_all();
            }
        });
    }
}

pub(crate) fn install(functions: &Wrapping, listener: &'static Listener) {
    LISTENER.set(Some(listener));
    fiber::refuse_foreign_switches(functions, || {
        let refused = with(|scheduler| {
            scheduler.current().refused_suspensions += 1;
            scheduler.current().refused_suspensions
        });
        let endless = refused.is_multiple_of(MAX_REFUSED_SUSPENSIONS);
        if endless {
            channel::note_failure("fiber refused to park".into());
        }
        endless
    });
}

/// Opens the scheduler's descriptors if need be, and stops relying on what its timer is set to. A
/// snapshot can hold the one but not the other.
pub(crate) fn prepare_for_snapshot() {
    with(|scheduler| scheduler.reactor.forget_timer());
}

/// For a command-line script. A process that it forks goes on with the same fibers, but must not
/// take the parent's events.
pub(crate) fn survive_forks() {
    extern "C" fn in_child() {
        if has_started() {
            with(|scheduler| {
                scheduler.reactor =
                    Reactor::new(None).expect("the scheduler needs two descriptors");
                scheduler.fibers.wake_all();
            });
        }
    }
    // SAFETY: scripts fork on the engine's thread, while the scheduler is not borrowed.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

pub(crate) fn current() -> FiberId {
    CURRENT.get()
}

/// Has `reader` called when `fd` is readable, so that the fibers which await its data need not all
/// wake. `reader` returns whether to go on watching. Returns false if `fd` cannot be watched.
pub(crate) fn watch_for_all(fd: RawFd, reader: fn(Waker) -> bool) -> bool {
    with(|scheduler| {
        scheduler.reader = reader;
        let reactor = &mut scheduler.reactor;
        reactor.unwatch(fd, FiberId::READER);
        (reactor.watch(fd, FiberId::READER, EpollFlags::EPOLLIN)).is_ok()
    })
}

/// Whether there is a fiber beside the outer one. False on any thread but the engine's.
pub(crate) fn has_fibers() -> bool {
    FIBER_COUNT.get() > 0
}

/// Whether there are several beside the outer one.
pub(crate) fn has_several_fibers() -> bool {
    FIBER_COUNT.get() > 1
}

/// Whether anything has waited or been started in this process.
pub(crate) fn has_started() -> bool {
    SCHEDULER.with_borrow(Option::is_some)
}

/// Keeps the outer fiber's sleep from lasting past this moment.
pub(crate) fn wake_at(moment: u64) {
    with(|scheduler| scheduler.reactor.timers.insert((moment, FiberId::OUTER)));
}

/// Has a bell that other processes ring end this one's sleep.
pub(crate) fn listen(bell: std::os::fd::BorrowedFd) -> nix::Result<()> {
    with(|scheduler| scheduler.reactor.listen(bell))
}

/// Has a fiber check its condition again. Does nothing for one that has ended.
pub(crate) fn wake(id: FiberId) {
    with(|scheduler| _ = scheduler.fibers.wake(id));
}

/// The events of the descriptor that has ended the running fiber's last park, if one has.
pub(crate) fn woken_by() -> Option<(RawFd, i16)> {
    with(|scheduler| scheduler.current().woken_by)
}

/// Runs a fiber until it parks or ends. Its scope is loaded.
fn switch_to(id: FiberId, run: impl FnOnce() -> Option<Parked>) {
    (listener().switching)();
    let caller = CURRENT.replace(id);
    // A child that has just been created goes on with its parent's turn.
    if caller == FiberId::OUTER {
        stalls::start_turn();
    }
    let parked = run();
    if parked.is_some() {
        (listener().switching)();
    }
    CURRENT.set(caller);
    with(|scheduler| match scheduler.fibers.all.get_mut(&id) {
        Some(fiber) if parked.is_some() => fiber.parked = parked,
        _ => {
            scheduler.fibers.all.remove(&id);
            FIBER_COUNT.set(FIBER_COUNT.get() - 1);
        }
    });
}

/// Lists a fiber, which must be switched to next.
fn add(fiber: impl FnOnce(FiberId, &FiberState) -> FiberState) -> FiberId {
    LAST_ID.set(LAST_ID.get() + 1);
    FIBER_COUNT.set(FIBER_COUNT.get() + 1);
    let id = FiberId(LAST_ID.get());
    with(|scheduler| {
        let fiber = fiber(id, scheduler.current());
        scheduler.fibers.all.insert(id, fiber);
    });
    id
}
