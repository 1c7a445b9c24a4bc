//! The tasks that this process has dispatched and that may still be awaited.
//!
//! A promise belongs to the request, task or script that made it. The supervisor never repeats an
//! id, so an outcome that arrives after its promise has gone is simply dropped.

use std::cell::{Cell, RefCell};

use php_sapi::extension::Result;
use rustc_hash::FxHashMap;
use shm_proto::tasks::{Order, Report};

use super::exceptions::ASYNC_EXCEPTION;
use super::socket::{self, Message, TaskSocket};
use super::values::SharedRefs;
use crate::scheduler::{self, FiberId, Outcome, Wait};

const CLOSED: &str = "the async pool has gone";

/// An encoded result, or a message.
pub(super) type Settlement = std::result::Result<Vec<u8>, Vec<u8>>;

struct Promise {
    scope: FiberId,
    /// What the arguments hold, until the task takes that over.
    refs: SharedRefs,
    /// With its place in the order of arrival.
    settled: Option<(u64, Settlement)>,
    waiters: Vec<FiberId>,
}

thread_local! {
    static PROMISES: RefCell<FxHashMap<u64, Promise>> = RefCell::default();
    /// Of results that nobody wants. Discarding it must wait while the scheduler is busy.
    static UNCLAIMED: RefCell<Vec<SharedRefs>> = const { RefCell::new(Vec::new()) };
    static ARRIVALS: Cell<u64> = const { Cell::new(0) };
    static WAITS: Cell<usize> = const { Cell::new(0) };
    /// Whether there may be promises, or orders that have not been sent.
    static IN_USE: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PromiseState {
    /// Spent, or another's.
    Unknown,
    Pending,
    Settled {
        arrival: u64,
        failed: bool,
    },
}

pub(super) fn state(id: u64) -> PromiseState {
    let scope = scheduler::scope();
    PROMISES.with_borrow(|all| match all.get(&id).filter(|it| it.scope == scope) {
        None => PromiseState::Unknown,
        Some(Promise { settled: None, .. }) => PromiseState::Pending,
        Some(Promise {
            settled: Some((arrival, settlement)),
            ..
        }) => PromiseState::Settled {
            arrival: *arrival,
            failed: settlement.is_err(),
        },
    })
}

/// Sends a dispatch and returns the new promise's id. The supervisor answers at once.
pub(super) fn make(socket: &TaskSocket, task: &[u8], refs: SharedRefs) -> Result<u64> {
    socket.order(Order::Dispatch, 0, task);
    IN_USE.set(true);
    send_orders(socket);
    let refusal = loop {
        match socket.receive(true) {
            Ok(Some(message)) if message.kind == Report::Accepted => {
                let promise = Promise {
                    scope: scheduler::scope(),
                    refs,
                    settled: None,
                    waiters: Vec::new(),
                };
                PROMISES.with_borrow_mut(|all| all.insert(message.promise, promise));
                return Ok(message.promise);
            }
            Ok(Some(message)) if message.kind == Report::Refused => break message.body,
            Ok(Some(message)) => deliver(message, &mut scheduler::wake),
            Ok(None) | Err(_) => break CLOSED.into(),
        }
    };
    refs.discard();
    Err(ASYNC_EXCEPTION.throw([b"Failed to dispatch async task (", &refusal[..], b")"].concat()))
}

impl Promise {
    fn settle(&mut self, settlement: Settlement, wake: &mut impl FnMut(FiberId)) {
        ARRIVALS.set(ARRIVALS.get() + 1);
        self.settled = Some((ARRIVALS.get(), settlement));
        self.waiters.iter().copied().for_each(wake);
    }
}

fn deliver(message: Message, wake: &mut impl FnMut(FiberId)) {
    let settlement = match message.kind {
        Report::Returned => Ok(message.body),
        _ => Err(message.body),
    };
    PROMISES.with_borrow_mut(|all| match all.get_mut(&message.promise) {
        Some(promise) => promise.settle(settlement, wake),
        None => discard(settlement),
    });
}

fn discard(settlement: Settlement) {
    UNCLAIMED.with_borrow_mut(|all| all.extend(settlement.as_deref().map(SharedRefs::of)));
}

fn send_orders(socket: &TaskSocket) {
    UNCLAIMED.take().into_iter().for_each(SharedRefs::discard);
    socket.send_orders();
}

/// Reads the outcomes that have arrived. Returns whether anything still waits for one.
fn collect(mut wake: scheduler::Waker) -> bool {
    while let Some(socket) = socket::get() {
        match socket.receive(false) {
            Ok(Some(message)) => deliver(message, &mut wake),
            Ok(None) => return WAITS.get() > 0,
            Err(_) => break,
        }
    }
    PROMISES.with_borrow_mut(|all| {
        for promise in all.values_mut().filter(|it| it.settled.is_none()) {
            let message = format!("Async task failed: {CLOSED}");
            promise.settle(Err(message.into()), &mut wake);
        }
    });
    false
}

/// `is_over` is asked again whenever one of these promises has changed.
pub(super) fn wait(
    socket: &TaskSocket,
    ids: &[u64],
    until: Option<u64>,
    is_over: impl Fn() -> bool,
) -> Outcome {
    if is_over() {
        return Outcome::Done;
    }
    let waiter = scheduler::current();
    let each = |change: &dyn Fn(&mut Vec<FiberId>)| {
        PROMISES.with_borrow_mut(|all| {
            (ids.iter()).for_each(|id| _ = all.get_mut(id).map(|it| change(&mut it.waiters)));
        });
    };
    each(&|waiters| waiters.push(waiter));
    WAITS.set(WAITS.get() + 1);
    // If each waiter watched the socket, every outcome would wake them all.
    let parks = scheduler::can_park() && scheduler::watch_for_all(socket.fd(), collect);
    let descriptors = [(socket.fd(), libc::POLLIN)];
    let wait = Wait {
        descriptors: if parks { &[] } else { &descriptors },
        ..Wait::admitting(until.or(Some(u64::MAX)))
    };
    let look = || {
        collect(&mut scheduler::wake);
        is_over()
    };
    let outcome = scheduler::wait_until(wait, || is_over() || (!parks && look()));
    WAITS.set(WAITS.get() - 1);
    each(&|waiters| waiters.retain(|&other| other != waiter));
    match outcome {
        Outcome::TimedOut if look() => Outcome::Done,
        outcome => outcome,
    }
}

/// Spends a promise. Returns `None`, and cancels the task, if it has not settled.
pub(super) fn take(socket: &TaskSocket, id: u64) -> Option<Settlement> {
    let promise = PROMISES.with_borrow_mut(|all| all.remove(&id))?;
    promise.waiters.into_iter().for_each(scheduler::wake);
    socket.order(Order::Cancel, id, &[]);
    promise.refs.discard();
    Some(promise.settled?.1)
}

pub(super) fn cancel(socket: &TaskSocket, ids: &[u64]) {
    (ids.iter().filter_map(|&id| take(socket, id))).for_each(discard);
    send_orders(socket);
}

/// Their tasks run on.
fn release(is_due: impl Fn(&Promise) -> bool) {
    let Some(socket) = IN_USE.get().then(socket::get).flatten() else {
        return;
    };
    PROMISES.with_borrow_mut(|all| {
        for (id, promise) in all.extract_if(|_, promise| is_due(promise)) {
            socket.order(Order::Release, id, &[]);
            (promise.settled.into_iter()).for_each(|(_, settlement)| discard(settlement));
        }
        IN_USE.set(!all.is_empty());
    });
    send_orders(socket);
}

/// At the end of a resident worker's request, or of a task.
pub(crate) fn release_scope() {
    release(|promise| promise.scope == scheduler::scope());
}

/// At the end of the engine's request.
pub(crate) fn release_all() {
    release(|_| true);
}

/// A command-line script's process ends after its tasks.
pub(crate) fn finish_script() {
    if let Some(socket) = socket::get() {
        socket.order(Order::Finish, 0, &[]);
        socket.send_orders();
        while socket.receive(true).is_ok() {}
    }
}
