//! Ending fibers from outside.

use php_sapi::{Interruption, guard};

use super::{FiberId, can_park, current, has_started, listener, scope, switch_to, with};
use crate::channel::{Exchange, with_exchange};

/// How a fiber must end, as soon as it runs again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Termination {
    /// With an exception that it may catch. Only for an async task.
    Cancel,
    /// Running its `finally` blocks.
    Unwind,
    /// As after a fatal error.
    Abandon,
}

/// Lends `action` the running fiber's pending termination.
fn with_termination<T>(action: impl FnOnce(&mut Option<Termination>) -> T) -> T {
    with(|scheduler| action(&mut scheduler.current().termination))
}

/// The fiber ends as soon as it runs again. Of two terminations, the harsher one counts.
pub(crate) fn terminate(id: FiberId, how: Termination) {
    with(|scheduler| {
        if let Some(fiber) = scheduler.fibers.wake(id) {
            (fiber.termination, fiber.was_terminated) = (fiber.termination.max(Some(how)), true);
        }
    });
}

/// Withdraws a termination that the fiber has not obeyed yet.
pub(crate) fn lift_termination(id: FiberId) {
    with(|scheduler| {
        if let Some(fiber) = scheduler.fibers.wake(id) {
            (fiber.termination, fiber.was_terminated) = (None, false);
        }
    });
}

/// Resumes a terminated fiber until it has ended, where the scheduler can no longer run in order.
pub(crate) fn force_to_end(id: FiberId) {
    while let Some(parked) = with(|scheduler| scheduler.fibers.all.get_mut(&id)?.parked.take()) {
        terminate(id, Termination::Abandon);
        switch_to(id, || parked.resume());
    }
}

/// Returns whether the running fiber has been terminated. It then ends when its function returns.
pub(crate) fn obey_termination() -> bool {
    // `Abandon` stays until the engine asks for it, in `take_interruption`.
    match with_termination(|own| own.take_if(|it| *it <= Termination::Unwind).or(*own)) {
        Some(Termination::Cancel) => (listener().throw_cancellation)(),
        Some(Termination::Unwind) => guard::unwind(),
        Some(Termination::Abandon) => php_sapi::request_attention(),
        None => return false,
    }
    true
}

/// As `obey_termination`, but also for the request's deadline or cancellation. That error is raised
/// in the request's own fiber, which then has the others unwind. Without `may_wait`, a coroutine
/// does not wait for that, and unwinds now.
pub(super) fn begin_to_end(can_terminate: bool, may_wait: bool) -> bool {
    (listener().check_cancellation)();
    if can_terminate && obey_termination() {
        return true;
    }
    if with_exchange(|exchange| exchange.interruption().is_some()) != Some(true) {
        return false;
    }
    let scope = scope();
    if scope == current() {
        php_sapi::request_attention();
        return true;
    }
    with(|scheduler| (scheduler.fibers.wake(scope)).map(|fiber| fiber.alerted = true));
    if may_wait && can_park() {
        return false;
    }
    with(|scheduler| scheduler.current().was_terminated = true);
    guard::unwind();
    true
}

/// After other fibers have run. If they have ended this one's tree, it must end too, even if what it
/// waited for has come.
pub(super) fn check_termination(can_terminate: bool) -> bool {
    let may_have_to_end = with(|scheduler| {
        let fiber = scheduler.current();
        std::mem::take(&mut fiber.alerted) || fiber.termination.is_some()
    });
    may_have_to_end && begin_to_end(can_terminate, true)
}

pub(crate) fn take_interruption() -> Option<Interruption> {
    let is_abandon = |termination: &mut Termination| *termination == Termination::Abandon;
    if has_started() && with_termination(|own| own.take_if(is_abandon)).is_some() {
        return Some(Interruption::Abandoned);
    }
    with_exchange(Exchange::take_interruption).flatten()
}

/// Whether `obey_termination` would throw.
pub(crate) fn must_unwind() -> bool {
    with_termination(|own| own.is_some_and(|it| it <= Termination::Unwind))
}

/// Whether the running fiber has been told to end.
pub(crate) fn was_terminated() -> bool {
    with(|scheduler| scheduler.current().was_terminated)
}
