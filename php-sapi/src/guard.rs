//! Running PHP code so that nothing it does escapes: no exception, no `exit` and no fatal error.

pub use crate::damage::take_damage;
use crate::engine::{bail_out, call_closure, catch_bailout, global, host};
use crate::extension::{Stop, Value, guarded};
use crate::{collector, ffi};

/// How guarded code ended, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    Returned,
    /// By `exit`, or by [`unwind`].
    Exited,
    /// With an exception, which has been reported as uncaught.
    Threw,
    /// With a fatal error. Unless that was [`contain`]ed, the PHP request must now end.
    BailedOut,
}

/// # Safety
/// As for `catch_bailout`.
pub(crate) unsafe fn guard<F: FnOnce() + Copy>(mut body: F) -> Ending {
    let collections = collector::runs();
    // SAFETY: the caller guarantees that a jump out of `body` skips no destructor.
    match unsafe { ffi::ox_guard(Some(call_closure::<F>), (&raw mut body).cast()) } {
        ffi::OX_RETURNED => Ending::Returned,
        ffi::OX_EXITED => Ending::Exited,
        ffi::OX_THREW => Ending::Threw,
        _ => {
            if is_containing() {
                collector::return_to(collections);
            }
            Ending::BailedOut
        }
    }
}

/// Runs code of the server's that uses PHP values.
pub fn run(body: impl FnOnce()) -> Ending {
    host();
    let mut body = Some(body);
    let body = &raw mut body;
    // SAFETY: `host` checked the thread. Safe code catches each bailout where it is raised, so none
    // crosses `body`. It is raised again here, when nothing is owned any more.
    unsafe {
        guard(|| {
            if crate::extension::contain(|| (*body).take().map(|body| body())).is_err() {
                bail_out();
            }
        })
    }
}

/// Sets whether the engine lives on after a fatal error, and returns the previous setting. While
/// it does, all PHP code must run under a guard.
pub fn contain(on: bool) -> bool {
    host();
    // SAFETY: `host` checked the thread.
    unsafe { std::ptr::replace(&raw mut ffi::ox_containing, on) }
}

pub fn is_containing() -> bool {
    host();
    // SAFETY: `host` checked the thread.
    unsafe { ffi::ox_containing }
}

/// Frees a value while a fatal error is on its way to a guard, when dropping would leak it. As for
/// the values of the failed frames, no destructor runs.
pub fn discard(value: Value) {
    let mut value = std::mem::ManuallyDrop::new(value);
    if is_containing() && crate::extension::check().is_err() {
        // SAFETY: it takes over the value's count, and catches any bailout. The guard lifts its
        // block on switches.
        unsafe { ffi::ox_discard(value.as_mut_ptr()) }
    }
}

/// Some builds run no PHP code after an out-of-memory error until a guard has ended.
pub fn recover() {
    run(|| ());
}

/// Whether the engine's request is ending after a fatal error.
pub fn has_bailed_out() -> bool {
    host();
    // SAFETY: `host` checked the thread.
    unsafe {
        // `exit` in a shutdown function bails out too.
        global!(compiler_globals.unclean_shutdown) && global!(executor_globals.exit_status) == 255
    }
}

/// Whether `connection_status()` reports a deadline, or a client that has left.
pub fn was_interrupted() -> bool {
    host();
    // SAFETY: `host` checked the thread.
    unsafe { global!(core_globals.connection_status) != 0 }
}

/// Has the running built-in function end its script. `finally` blocks run, and `catch` blocks do not.
pub fn unwind() {
    host();
    // SAFETY: `host` checked the thread. Only running out of memory could bail out.
    let _ = unsafe { catch_bailout(|| ffi::ox_unwind()) };
}

/// Ends a declared function whose wait has been interrupted, with the exception or the fatal error
/// that goes with that.
pub fn interrupt_function() -> Stop {
    // SAFETY: the closure owns nothing.
    let raised = unsafe {
        guarded(|| {
            if global!(executor_globals.exception).is_null() {
                ffi::ox_check_interruption();
            }
        })
    };
    raised.err().unwrap_or(Stop::Exception)
}

/// Raises the error for a pending interruption, where no PHP code runs that would notice it.
pub fn check_interruption() -> Ending {
    host();
    // SAFETY: `host` checked the thread, and the closure owns nothing.
    unsafe { guard(|| ffi::ox_check_interruption()) }
}
