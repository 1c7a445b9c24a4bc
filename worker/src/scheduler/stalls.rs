//! Warns when one fiber keeps the others from running.

use std::cell::Cell;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use shm_proto::notice::Level;

use super::{FIBER_COUNT, FiberId, current, with};
use crate::{channel, os};

const STALL: Duration = Duration::from_secs(1);
const PAUSE_BETWEEN_WARNINGS: Duration = Duration::from_secs(10);

thread_local! {
    static TURN_STARTED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static QUIET_UNTIL: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

fn now() -> Duration {
    clock_gettime(ClockId::CLOCK_MONOTONIC_COARSE).map_or(Duration::ZERO, Into::into)
}

pub(super) fn start_turn() {
    TURN_STARTED.set(now());
}

/// Call it when the running fiber parks or ends, while its request is still known.
pub(crate) fn end_turn() {
    if FIBER_COUNT.get() < 2 || current() == FiberId::OUTER {
        return;
    }
    let now = now();
    let turn = now - TURN_STARTED.replace(now);
    let others_were_ready = || {
        with(|scheduler| {
            // This is the fiber's stack, perhaps inside a function whose calls park.
            os::unhooked(|| scheduler.poll(None));
            scheduler.fibers.ready.iter().any(|&id| id != current())
        })
    };
    if turn > STALL && now >= QUIET_UNTIL.get() && others_were_ready() {
        QUIET_UNTIL.set(now + PAUSE_BETWEEN_WARNINGS);
        let message = format!(
            "A coroutine stalled its worker for {} ms while others were ready",
            turn.as_millis()
        );
        channel::log(Level::Warn, message);
    }
}
