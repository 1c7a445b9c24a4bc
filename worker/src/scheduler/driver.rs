//! How the outer fiber runs the others.

use std::cell::Cell;

use php_sapi::fiber::Fiber;
use php_sapi::guard::{self, Ending};
use shm_proto::channel::Intake;
use shm_proto::monotonic_nanos;

use super::{
    FiberId, FiberState, Termination, add, can_park, current, listener, scopes, switch_to,
    terminate, with,
};
use crate::channel::InFlight;

/// While there is always something to run, descriptors and timers are still checked this often.
const POLL_INTERVAL_NANOS: u64 = 100_000;

thread_local! {
    static DRIVING: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn is_driving() -> bool {
    DRIVING.get()
}

/// Proof that the outer fiber is running the others. Its own state is back once this is dropped.
pub(crate) struct Driver(());

impl Driver {
    /// `None` inside a fiber, and where no switch is possible.
    pub(crate) fn new() -> Option<Self> {
        (current() == FiberId::OUTER && can_park()).then(|| {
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
        let id = add(|id, _| FiberState::root(id, id));
        scopes::open(id, request);
        switch_to(id, || {
            fiber.start(|| {
                job();
                scopes::close();
            })
        });
    }

    /// Runs the fibers that are ready now, and returns whether there were any.
    pub(crate) fn run_ready(&self) -> bool {
        let count = with(|scheduler| scheduler.fibers.ready.len());
        for _ in 0..count {
            let next = with(|scheduler| {
                let id = scheduler.fibers.ready.pop_front()?;
                let fiber = scheduler.fibers.all.get_mut(&id)?;
                if let Some((writer, deferred)) = scheduler.frozen.get_mut(&fiber.scope)
                    && *writer != id
                {
                    deferred.push(id);
                    return None;
                }
                Some((id, fiber.scope, fiber.parked.take()?))
            });
            if let Some((id, scope, parked)) = next {
                scopes::load(scope);
                switch_to(id, || parked.resume());
            }
        }
        self.run_upkeep() || count > 0
    }

    /// Returns whether any was due.
    fn run_upkeep(&self) -> bool {
        let is_due = (listener().is_upkeep_due)();
        if is_due {
            let ending = self.outside_requests(|| guard::run(listener().upkeep));
            if ending == Ending::BailedOut && !guard::is_containing() {
                terminate(FiberId::OUTER, Termination::Abandon);
            }
        }
        is_due
    }

    /// Between two stretches of work. It costs next to nothing while no fiber waits.
    pub(crate) fn poll_if_due(&self) {
        with(|scheduler| {
            let waits = scheduler.fibers.all.len() > 1;
            if waits && monotonic_nanos() >= scheduler.last_poll + POLL_INTERVAL_NANOS {
                scheduler.poll(None);
            }
        });
    }

    /// Sleeps until a fiber may be ready, or a request is on offer for this intake.
    pub(crate) fn sleep(&self, intake: Intake) {
        with(|scheduler| scheduler.poll(Some(intake)));
    }

    /// Leaves the engine blank, which the next request would otherwise do first.
    pub(crate) fn unload(&self) {
        scopes::unload();
    }

    /// Runs PHP code between requests, with the outer fiber's state.
    pub(crate) fn outside_requests<T>(&self, action: impl FnOnce() -> T) -> T {
        scopes::load(FiberId::OUTER);
        action()
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        scopes::load(FiberId::OUTER);
        DRIVING.set(false);
    }
}
