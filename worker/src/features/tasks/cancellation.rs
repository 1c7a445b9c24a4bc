//! How a task learns that it has been cancelled: by an exception from its wait, or between two
//! opcodes. Its coroutines unwind.

use std::cell::RefCell;
use std::time::Duration;

use nix::sys::signal::{SigEvent, SigevNotify};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;
use php_sapi::interrupt::{Pause, on_pause};

use super::exceptions::ASYNC_EXCEPTION;
use crate::channel::{Exchange, with_exchange};
use crate::config;
use crate::os::interrupts;
use crate::scheduler::{self, FiberId, Termination};

/// How soon code is stopped again when it could not take an exception where it was.
const RETRY: Duration = Duration::from_micros(200);

thread_local! {
    static TIMER: RefCell<Option<Timer>> = const { RefCell::new(None) };
}

pub(super) fn install() {
    on_pause(interrupt);
}

/// Terminates the running task and its coroutines, if it has been cancelled since the last look.
pub(crate) fn look() {
    if config::is_async_process() && with_exchange(Exchange::take_cancellation) == Some(true) {
        let root = scheduler::scope();
        let is_member = |&id: &FiberId| scheduler::lineage(id).is_some_and(|it| it.root == root);
        for id in scheduler::all_fibers().into_iter().filter(is_member) {
            match id == root {
                true => scheduler::terminate(id, Termination::Cancel),
                false => scheduler::terminate(id, Termination::Unwind),
            }
        }
    }
}

pub(crate) fn throw() {
    ASYNC_EXCEPTION.throw("Async task was cancelled");
}

fn interrupt(pause: Pause) {
    look();
    if scheduler::must_unwind() && !pause.try_throw(|| _ = scheduler::obey_termination()) {
        // Without a timer, the task ends only at its next wait, if it has one.
        let _ = stop_again();
    }
}

fn stop_again() -> nix::Result<()> {
    let event = SigEvent::new(SigevNotify::SigevSignal {
        signal: interrupts::SIGNAL,
        si_value: 0,
    });
    let new = || Timer::new(ClockId::CLOCK_MONOTONIC, event);
    let mut timer = TIMER.take().map_or_else(new, Ok)?;
    timer.set(
        Expiration::OneShot(RETRY.into()),
        TimerSetTimeFlags::empty(),
    )?;
    TIMER.set(Some(timer));
    Ok(())
}
