//! The engine state that belongs to one request of a resident worker. The list is in `parts!` below.
//!
//! The engine's globals hold the state of one request, or of the bootstrap, or are *blank*. No PHP
//! code runs while they are blank. A request that nothing overlaps is never moved.
//!
//! Some state has a *baseline*, which the bootstrap leaves and every request starts from.

mod directory;
mod environment;
mod error_handlers;
mod fields;
mod ini;
mod last_errors;
mod mb_search;
mod mysqli_report;
mod pgsql;
mod raw;
mod session;
mod settings;
mod streams;
mod superglobals;
mod xml_errors;

use std::cell::Cell;

use crate::engine::{global, host};
use crate::fiber;
use crate::guard::{Ending, guard};
use crate::request::{VARIABLES, Variables};
use crate::wrap::Wrapping;
pub use ini::{enforce_memory_limit, take_opcache_disabled};
pub(crate) use pgsql::{Pgsql, default_link as default_pgsql_link};
pub(crate) use raw::release;
use raw::{call, call_with_texts, integer, share};
pub(crate) use session::globals as session_globals;
pub(crate) use {
    error_handlers::ErrorHandlers, session::SessionState, streams::Streams,
    superglobals::Superglobals,
};

/// # Safety
/// Every method must run on the engine's thread, under a guard.
pub(crate) trait Part: Default {
    /// During start-up, for parts that must notice changes.
    fn watch(_functions: &Wrapping) {}

    /// Makes what the bootstrap has changed the baseline. `take` follows.
    unsafe fn commit() {}

    /// Moves the running request's value out, and leaves the engine's blank. A part that keeps no
    /// value only resets.
    unsafe fn take(&mut self) {
        // SAFETY: the caller keeps the rule of `Part`.
        unsafe { Self::reset() }
    }

    /// The reverse of `take`.
    unsafe fn put(&mut self) {}

    /// Drops the value of a request that has ended, and leaves the engine's blank. What may run
    /// PHP code when it is released must be gone by now.
    unsafe fn reset();
}

/// Parts are taken and reset in this order, and put back in the reverse.
macro_rules! parts {
    ($($name:ident: $part:ty,)+) => {
        #[derive(Default)]
        struct Parts {
            $($name: $part,)+
        }

        impl Parts {
            const STEPS: &[Steps] = &[$(Steps {
                watch: <$part>::watch,
                commit: <$part>::commit,
                // SAFETY: the callers of these steps keep the rule of `Part`.
                take: |parts| unsafe { parts.$name.take() },
                // SAFETY: as above.
                put: |parts| unsafe { parts.$name.put() },
                reset: <$part>::reset,
            },)+];
        }
    };
}

parts! {
    pgsql: Pgsql,
    streams: Streams,
    superglobals: Superglobals,
    session: SessionState,
    error_handlers: ErrorHandlers,
    // SAPI, headers, output, last errors, shutdown functions, filter input and more.
    fields: fields::Fields,
    mb_search: mb_search::MbSearch,
    mysqli_report: mysqli_report::MysqliReport,
    // Working directory, umask, locale, time zone and more. Setting an ini value may reset these.
    settings: settings::OwnSettings,
    ini: ini::Ini,
    environment: environment::Environment,
    xml_errors: xml_errors::XmlErrors,
    baseline_settings: settings::Baseline,
}

struct Steps {
    watch: fn(&Wrapping),
    commit: unsafe fn(),
    take: unsafe fn(&mut Parts),
    put: unsafe fn(&mut Parts),
    reset: unsafe fn(),
}

thread_local! {
    static SWITCHING: Cell<bool> = const { Cell::new(false) };
    static WATCHING: Cell<bool> = const { Cell::new(false) };
    static DAMAGED: Cell<bool> = const { Cell::new(false) };
    /// A request has moved the baseline since the bootstrap last ran.
    static BOOTSTRAP_IS_BEHIND: Cell<bool> = const { Cell::new(false) };
    static BASELINE_ERROR_REPORTING: Cell<i32> = const { Cell::new(0) };
}

pub(crate) fn is_switching() -> bool {
    SWITCHING.get()
}

/// Whether a fatal error has struck in the middle of a switch or a reset, since the last call.
pub fn take_damaged() -> bool {
    DAMAGED.take()
}

/// Runs the steps, each of them even if an earlier one fails.
fn run<'a>(steps: impl Iterator<Item = &'a Steps> + Clone, step: impl Fn(&Steps) + Copy) {
    host();
    SWITCHING.set(true);
    let (next, steps) = (&Cell::new(0), &steps);
    let remaining = || {
        for steps in steps.clone().skip(next.get()) {
            next.set(next.get() + 1);
            step(steps);
        }
    };
    // SAFETY: `host` checked the thread. A step that is cut short leaks at worst.
    while fiber::without_switching(|| unsafe { guard(remaining) }) != Ending::Returned {
        DAMAGED.set(true);
    }
    SWITCHING.set(false);
}

/// Call it during the start-up of a resident worker's engine.
pub fn watch(functions: &Wrapping) {
    (Parts::STEPS.iter()).for_each(|steps| (steps.watch)(functions));
}

/// Call it before the bootstrap. Until then the engine may end a request, as after preloading, and
/// free whatever a part has kept.
pub fn start_watching() {
    WATCHING.set(true);
}

fn is_watching() -> bool {
    WATCHING.get()
}

/// The state of a request that is not running. It must be put back, or its memory leaks.
#[must_use]
pub struct RequestState {
    parts: Box<Parts>,
    of_bootstrap: bool,
}

impl RequestState {
    /// Leaves the engine blank.
    ///
    /// # Safety
    /// The engine must not be blank, and no PHP code may run until it is filled again.
    pub unsafe fn take() -> Self {
        let mut parts = Box::<Parts>::default();
        let target = &raw mut *parts;
        // SAFETY: `run` provides the thread and the guard.
        run(Parts::STEPS.iter(), |steps| unsafe {
            (steps.take)(&mut *target)
        });
        Self {
            parts,
            of_bootstrap: false,
        }
    }

    /// As `take`, for the bootstrap's state, whose changes stay as the baseline.
    ///
    /// # Safety
    /// As for `take`.
    pub unsafe fn take_as_baseline() -> Self {
        // SAFETY: `run` provides the thread and the guard, and the caller the rest.
        unsafe {
            commit();
            Self {
                of_bootstrap: true,
                ..Self::take()
            }
        }
    }

    /// The host must already show this request as the running one.
    ///
    /// # Safety
    /// The engine must be blank.
    pub unsafe fn put(mut self) {
        VARIABLES.with_borrow_mut(Variables::clear);
        let source = &raw mut *self.parts;
        // SAFETY: `run` provides the thread and the guard.
        run(Parts::STEPS.iter().rev(), |steps| unsafe {
            (steps.put)(&mut *source)
        });
        // These are the bootstrap's own copies, which it would otherwise commit once more.
        if self.of_bootstrap && BOOTSTRAP_IS_BEHIND.take() {
            // SAFETY: `run` has checked the thread, and the closure owns nothing.
            fiber::without_switching(|| unsafe {
                guard(|| {
                    Superglobals::install_baseline_env();
                    Streams::reset();
                    Streams::install();
                });
            });
        }
        if self.of_bootstrap {
            // Putting a request back sets this on the main stack too, and the request may have
            // ended on its own since.
            // SAFETY: `run` has checked the thread.
            unsafe { global!(executor_globals.error_reporting) = baseline_error_reporting() };
        }
    }
}

unsafe fn commit() {
    // SAFETY: `run` provides the thread and the guard.
    unsafe {
        run(Parts::STEPS.iter(), |steps| (steps.commit)());
        BASELINE_ERROR_REPORTING.set(global!(executor_globals.error_reporting));
    }
}

/// Makes what the running request has changed so far the baseline.
///
/// # Safety
/// The engine must hold a request's state, with no exception pending, and no other may be in flight.
pub unsafe fn commit_request() {
    // SAFETY: as the caller guarantees.
    unsafe { commit() };
    ini::note_request_goes_on();
    BOOTSTRAP_IS_BEHIND.set(true);
}

/// # Safety
/// As for [`RequestState::take`].
pub(crate) unsafe fn reset() {
    // SAFETY: `run` provides the thread and the guard.
    run(Parts::STEPS.iter(), |steps| unsafe { (steps.reset)() });
}

pub(crate) fn baseline_error_reporting() -> i32 {
    BASELINE_ERROR_REPORTING.get()
}
