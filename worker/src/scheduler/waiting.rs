//! The one way to wait. It parks the fiber where that is possible, and blocks the process elsewhere.

use std::os::fd::RawFd;
use std::time::Duration;

use php_sapi::extension::{RUNTIME_EXCEPTION, Result};
use php_sapi::{fiber, guard};
use shm_proto::monotonic_nanos;

use super::driver::is_driving;
use super::parking::{Parking, WakeSource};
use super::{FiberId, current, grace, termination};
use crate::channel::{Blocked, with_exchange};
use crate::os;

/// What may make a condition come true, beside a `wake`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Wait<'a> {
    /// When to give up, on the monotonic clock.
    pub(crate) until: Option<u64>,
    /// With `poll` events.
    pub(crate) descriptors: &'a [(RawFd, i16)],
    pub(crate) grant: Option<Blocked>,
    /// The script knows that it waits, so its worker may take a further request meanwhile.
    pub(crate) admits: bool,
    /// The other fibers get a turn even if `until` has passed before the wait begins.
    pub(crate) yields: bool,
}

impl Wait<'_> {
    /// For a function of our own API.
    pub(crate) fn admitting(until: Option<u64>) -> Self {
        Self {
            until,
            admits: true,
            ..Self::default()
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Done,
    TimedOut,
    /// The script ends as soon as the running function returns.
    Interrupted,
    /// Only another fiber could end this wait, and none can run.
    Deadlocked,
}

/// For a function of our own API that has waited for `what`. Only `Done` and `TimedOut` pass.
pub(crate) fn require(outcome: Outcome, what: &str) -> Result<()> {
    match outcome {
        Outcome::Done | Outcome::TimedOut => Ok(()),
        Outcome::Interrupted => Err(guard::interrupt_function()),
        Outcome::Deadlocked => Err(RUNTIME_EXCEPTION.throw(format!(
            "The wait for {what} would never end, because no other coroutine can run"
        ))),
    }
}

/// The moment that lies this far ahead.
pub(crate) fn after(seconds: f64) -> u64 {
    monotonic_nanos().saturating_add((seconds * 1e9).ceil() as u64)
}

pub(crate) fn can_park() -> bool {
    (current() != FiberId::OUTER || !is_driving())
        && fiber::may_switch()
        && !os::is_forked_by_script()
}

/// A sleep of our own API.
pub(crate) fn sleep(seconds: f64) {
    if seconds > 0.0 {
        let wait = Wait {
            yields: true,
            ..Wait::admitting(Some(after(seconds)))
        };
        wait_until(wait, || false);
    }
}

pub(crate) fn wait_until(wait: Wait, is_over: impl FnMut() -> bool) -> Outcome {
    let outside = wait.until.is_some() || !wait.descriptors.is_empty() || wait.grant.is_some();
    let source = match outside {
        true => WakeSource::Outside,
        false => WakeSource::OtherFiber,
    };
    wait_with(&wait, source, is_over)
}

/// Waits for fibers to end, which must `wake` this one.
pub(crate) fn join(have_ended: impl FnMut() -> bool) -> Outcome {
    wait_with(&Wait::admitting(None), WakeSource::EndOfFibers, have_ended)
}

/// As `join`, for a fiber that has no PHP code left to end, and so ignores a termination.
pub(crate) fn outlast(have_ended: impl FnMut() -> bool) -> Outcome {
    let wait = Wait::admitting(None);
    wait_with(&wait, WakeSource::EndOfSurvivors, have_ended)
}

fn wait_with(wait: &Wait, source: WakeSource, mut is_over: impl FnMut() -> bool) -> Outcome {
    let can_terminate = source != WakeSource::EndOfSurvivors;
    let mut must_yield = wait.yields;
    while !is_over() {
        let grace_end = grace::grace_end();
        // While output waits for the client, no other fiber of the request runs.
        if grace_end.is_none() && termination::begin_to_end(can_terminate, wait.grant.is_none()) {
            return Outcome::Interrupted;
        }
        let is_up = |until| until <= monotonic_nanos() || grace::is_hurried();
        if !std::mem::take(&mut must_yield) && wait.until.is_some_and(is_up) {
            return Outcome::TimedOut;
        }
        let deadline =
            grace_end.or_else(|| with_exchange(|exchange| exchange.deadline()).flatten());
        let alarm = wait.until.into_iter().chain(deadline).min();
        let can_end = match source {
            _ if can_park() => Parking {
                wait,
                source,
                alarm,
            }
            .park(),
            WakeSource::Outside => {
                block(wait, alarm);
                true
            }
            _ => false,
        };
        if super::has_started()
            && grace::grace_end().is_none()
            && termination::check_termination(can_terminate)
        {
            return Outcome::Interrupted;
        }
        if !can_end {
            return Outcome::Deadlocked;
        }
    }
    Outcome::Done
}

/// A signal ends it too, so it notices a cancellation.
fn block(wait: &Wait, alarm: Option<u64>) {
    if let Some(blocked) = wait.grant {
        with_exchange(|exchange| {
            let over = || exchange.is_granted(blocked) || exchange.interruption().is_some();
            exchange.channel().block_until(over);
        });
        return;
    }
    let mut descriptors: Vec<_> = (wait.descriptors.iter())
        .map(|&(fd, events)| libc::pollfd {
            fd,
            events,
            revents: 0,
        })
        .collect();
    let left = alarm.map_or(u64::MAX, |alarm| alarm.saturating_sub(monotonic_nanos()));
    let left = nix::sys::time::TimeSpec::from(Duration::from_nanos(left));
    // SAFETY: both pointers are to live values, and the length is the vector's.
    unsafe {
        let (first, count) = (descriptors.as_mut_ptr(), descriptors.len() as _);
        libc::ppoll(first, count, left.as_ref(), std::ptr::null());
    }
}
