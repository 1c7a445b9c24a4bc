//! Ends a script from outside: at `max_execution_time` in wall-clock time, or for a shutdown.
//!
//! The worker sets no timer. It writes its deadline to shared memory, where the supervisor watches
//! it, and is signalled once that has passed.

use std::ffi::c_int;
use std::sync::OnceLock;

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use shm_proto::channel::Alarms;
use shm_proto::monotonic_nanos;

/// Ignored by default, and unused by PHP.
pub(crate) const SIGNAL: Signal = Signal::SIGURG;

static ALARMS: OnceLock<Alarms> = OnceLock::new();

pub(crate) fn watch(alarms: Alarms) {
    ALARMS.get_or_init(|| alarms);
}

pub(crate) fn restart_time_limit(seconds: u64) {
    if let Some(alarms) = ALARMS.get().filter(|_| !crate::host::is_forked_by_script()) {
        let from_now = || monotonic_nanos().saturating_add(seconds.saturating_mul(1_000_000_000));
        alarms.set_deadline((seconds > 0).then(from_now));
    }
}

/// Checks again, because the request in question may have ended while the signal travelled.
extern "C" fn interrupt(_: c_int) {
    let Some(alarms) = ALARMS.get() else { return };
    if alarms.take_cancellation() {
        php_sapi::raise_cancellation();
    } else if alarms
        .deadline()
        .is_some_and(|deadline| deadline <= monotonic_nanos())
    {
        php_sapi::raise_timeout();
    }
}

extern "C" fn ignore(_: c_int) {}

pub(crate) fn install_signal_handlers() -> nix::Result<()> {
    for (signal, handler, flags) in [
        // Without SA_RESTART, so that a script blocked in a system call wakes up.
        (SIGNAL, interrupt as extern "C" fn(c_int), SaFlags::empty()),
        // A handler rather than SIG_IGN, which the script's child processes would inherit.
        (Signal::SIGPIPE, ignore, SaFlags::SA_RESTART),
    ] {
        let action = SigAction::new(SigHandler::Handler(handler), flags, SigSet::empty());
        // SAFETY: the handlers only read the clock and atomics, and set the engine's interrupt flags.
        unsafe { sigaction(signal, &action) }?;
    }
    Ok(())
}
