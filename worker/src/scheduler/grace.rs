//! Lets a wait go on a little past its fiber's end, or has one time out early.

use shm_proto::monotonic_nanos;

use super::{FiberId, after, termination, with};
use crate::channel::with_exchange;

/// Most statements are over by then, and a deadline is still kept to the second.
const SECONDS: f64 = 0.5;

#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(super) enum Grace {
    #[default]
    None,
    /// It begins when the fiber is told to end.
    Granted,
    Until(u64),
}

fn is_told_to_end() -> bool {
    with(|scheduler| scheduler.current().termination.is_some())
        || with_exchange(|exchange| exchange.interruption().is_some()) == Some(true)
}

/// Whether the running fiber is on its way out, or is about to be.
pub(crate) fn is_ending() -> bool {
    termination::was_terminated() || is_told_to_end()
}

/// A deadline or a cancellation interrupts the waits in `body` only after a short time. If they
/// are over by then, it takes effect when the running function returns.
pub(crate) fn with_grace<T>(body: impl FnOnce() -> T) -> T {
    let swap = |grace| with(|scheduler| std::mem::replace(&mut scheduler.current().grace, grace));
    let outer = swap(Grace::Granted);
    let result = body();
    // An exception would swallow the unwinding. The fiber's next wait notices it instead.
    if matches!(swap(outer), Grace::Until(_))
        && php_sapi::extension::check().is_ok()
        && !php_sapi::builtin::is_throwing()
    {
        termination::begin_to_end(true, true);
    }
    result
}

/// Until when the running fiber's waits ignore that it has been told to end, if they do.
pub(super) fn grace_end() -> Option<u64> {
    if !super::has_started() {
        return None;
    }
    let until = match with(|scheduler| scheduler.current().grace) {
        Grace::Granted if is_told_to_end() => after(SECONDS),
        Grace::Until(until) => until,
        _ => return None,
    };
    with(|scheduler| scheduler.current().grace = Grace::Until(until));
    (until > monotonic_nanos()).then_some(until)
}

/// While a fiber is `hurried`, each of its waits that has a time limit times out at once.
pub(crate) fn hurry(id: FiberId, hurried: bool) {
    with(|scheduler| (scheduler.fibers.wake(id)).map(|fiber| fiber.hurried = hurried));
}

pub(super) fn is_hurried() -> bool {
    super::has_started() && with(|scheduler| scheduler.current().hurried)
}
