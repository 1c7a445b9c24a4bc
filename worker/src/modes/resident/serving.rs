//! The request loop.

use std::cell::Cell;
use std::rc::Rc;

use php_sapi::extension::{ERROR, Result, Value};
use php_sapi::fiber::{self, Fiber};
use php_sapi::guard;
use php_sapi::wrap::Wrapping;
use shm_proto::channel::Intake;
use shm_proto::monotonic_nanos;

use super::{health, request};
use crate::channel::{Exchange, InFlight, with_exchange};
use crate::features::{hooks, opcache, recycling};
use crate::frameworks::octane;
use crate::modes::snapshot;
use crate::scheduler::{self, Driver, FiberId};
use crate::{config, lifecycle};

/// With hooks on, a fresh process's first request stays alone for this long after it first parks.
/// Applications set much up lazily in it, and do not expect to be entered again meanwhile.
const HEAD_START_SECONDS: f64 = 0.25;

thread_local! {
    static BEGUN: Cell<bool> = const { Cell::new(false) };

    static IN_FLIGHT: Cell<usize> = const { Cell::new(0) };

    /// A request that has been answered, and ends when the script asks for the next.
    static HELD: Cell<Option<InFlight>> = const { Cell::new(None) };
}

/// Whether the bootstrap has entered the loop.
pub(super) fn has_begun() -> bool {
    BEGUN.get()
}

/// Without this, an idle pool would not learn of a reset until its next request.
pub(super) fn watch_opcache_reset(functions: &Wrapping) {
    functions.wrap("opcache_reset", |call| {
        call.proceed()?;
        if has_begun() || config::preset().is_some() {
            opcache::look();
        }
        Ok(())
    });
}

/// Serves requests until this process must end.
pub(crate) fn serve(handler: &Value) -> Result<()> {
    Loop::for_handler(handler, false)?.run();
    lifecycle::serving_ended()
}

/// An async process's loop, which follows its bootstrap. `job` runs each task.
pub(crate) fn serve_with(job: fn()) -> Result<()> {
    Loop::enter(Rc::new(job), false).map(Loop::run)
}

/// Serves one request. The script then goes on with that request's input, until its next call.
/// Returns false if this process must end instead.
pub(crate) fn serve_one(handler: &Value) -> Result<bool> {
    Loop::for_handler(handler, true)?.run();
    let Some(request) = HELD.take() else {
        return lifecycle::serving_ended().map(|()| false);
    };
    with_exchange(|exchange| exchange.switch_to(Some(request)));
    // SAFETY: the loop has put the bootstrap's state back.
    unsafe { php_sapi::resident::show_last_input() };
    Ok(true)
}

struct Loop {
    driver: Driver,
    /// Runs the request that has been taken, short of its last frame.
    job: Rc<dyn Fn()>,
    only_one: bool,
}

impl Loop {
    fn for_handler(handler: &Value, only_one: bool) -> Result<Self> {
        if config::is_async_process() {
            return Err(ERROR.throw("An async process cannot serve requests"));
        }
        let handler = handler.to_closure()?;
        Self::enter(Rc::new(move || request::run(&handler, only_one)), only_one)
    }

    fn enter(job: Rc<dyn Fn()>, only_one: bool) -> Result<Self> {
        if !BEGUN.get() && scheduler::current() == FiberId::OUTER {
            lifecycle::serving_begins()?;
        }
        let driver = Driver::new().ok_or_else(|| {
            ERROR.throw("Requests can be served only from the bootstrap's own code")
        })?;
        lifecycle::end_request(None);
        octane::note_loop(only_one);
        if !BEGUN.replace(true) {
            opcache::sample();
            // With a snapshot, only once that has been taken.
            if !config::is_snapshot() {
                with_exchange(Exchange::report_ready);
            }
        }
        Ok(Self {
            driver,
            job,
            only_one,
        })
    }

    fn run(self) {
        let settings = config::resident().filter(|_| !self.only_one);
        let limit = settings.map_or(1, |settings| settings.max_concurrency);
        let contained = guard::contain(true);
        match config::is_snapshot() {
            true => snapshot::serve(&self.driver, || self.serve_until_closed(1, true)),
            false => _ = self.serve_until_closed(limit, false),
        }
        // The handler may be the last reference to objects, which need the bootstrap's state.
        drop(self.driver);
        guard::contain(contained);
    }

    /// Returns whether it has served any request. If a restore follows, it serves one at most.
    fn serve_until_closed(&self, limit: usize, restore_follows: bool) -> bool {
        let mut served = false;
        let mut busy = false;
        let mut head_start = None;
        fiber::allow_surplus(limit);
        loop {
            let in_flight = IN_FLIGHT.get();
            if in_flight == 0 && std::mem::take(&mut busy) {
                if restore_follows {
                    return true;
                }
                health::check_between_requests(&self.driver);
            }
            if fiber::has_ended() {
                self.driver.outside_requests(fiber::release_ended);
            }
            lifecycle::between_requests(&self.driver);
            let retired = with_exchange(|exchange| exchange.channel().is_retired()) != Some(false);
            let closed = recycling::announce_exit() || retired || (served && self.only_one);
            head_start.take_if(|end| in_flight == 0 || *end <= monotonic_nanos());
            let intake = match in_flight {
                0 if closed => return served,
                _ if closed || in_flight >= limit || !self.admits() => Intake::Closed,
                0 => Intake::Idle,
                _ if head_start.is_some() => Intake::Closed,
                parked => Intake::Beside(parked),
            };
            let started = intake != Intake::Closed && self.start_next();
            let may_overlap = || hooks::installed().any() && !config::is_async_process();
            if started && !served && limit > 1 && may_overlap() {
                scheduler::wake_at(*head_start.insert(scheduler::after(HEAD_START_SECONDS)));
            }
            (served, busy) = (served || started, busy || started);
            if self.driver.run_ready() || started {
                self.driver.poll_if_due();
            } else if intake != Intake::Idle || restore_follows || !health::tidy_up(&self.driver) {
                self.driver.sleep(intake);
            }
        }
    }

    /// With hooks on, every wait lets a further request in.
    fn admits(&self) -> bool {
        hooks::installed().any() || self.driver.admits()
    }

    /// Returns whether there was a request.
    fn start_next(&self) -> bool {
        let Some(taken) = with_exchange(Exchange::take_offered).flatten() else {
            return false;
        };
        let Some(fiber) = self.fiber() else {
            let running = with_exchange(|exchange| exchange.switch_to(Some(taken))).flatten();
            health::count_failure("fiber would not start");
            lifecycle::end_request(Some(500));
            with_exchange(|exchange| exchange.switch_to(running));
            return true;
        };
        let (job, hold) = (self.job.clone(), self.only_one);
        IN_FLIGHT.set(IN_FLIGHT.get() + 1);
        self.driver.start_request(fiber, taken, move || {
            job();
            IN_FLIGHT.set(IN_FLIGHT.get() - 1);
            if !hold {
                return lifecycle::end_request(None);
            }
            with_exchange(|exchange| {
                exchange.answer();
                HELD.set(exchange.switch_to(None));
            });
        });
        true
    }

    fn fiber(&self) -> Option<Fiber> {
        let mut fiber = Fiber::spare();
        if fiber.is_none() {
            // A failure is reported through PHP, and must not show in another request's output.
            self.driver
                .outside_requests(|| guard::run(|| fiber = Fiber::new().ok()));
        }
        fiber
    }
}
