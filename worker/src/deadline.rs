//! `max_execution_time` in wall-clock time, with no timer in the worker.
//!
//! The worker only writes its deadline to shared memory. The supervisor watches it, and has the
//! worker signalled once it has passed.

use std::ffi::c_int;
use std::sync::OnceLock;

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use shm_proto::channel::DeadlineCell;
use shm_proto::monotonic_nanos;

/// Ignored by default, and unused by PHP.
pub(crate) const SIGNAL: Signal = Signal::SIGURG;

static DEADLINE: OnceLock<DeadlineCell> = OnceLock::new();

pub(crate) fn publish_through(cell: DeadlineCell) {
    DEADLINE.get_or_init(|| cell);
}

pub(crate) fn restart(seconds: u64) {
    if let Some(deadline) = DEADLINE.get() {
        let from_now = || monotonic_nanos().saturating_add(seconds.saturating_mul(1_000_000_000));
        deadline.set((seconds > 0).then(from_now));
    }
}

/// Checks again, because the request that was late may have ended while the signal travelled.
extern "C" fn interrupt(_: c_int) {
    let deadline = DEADLINE.get().and_then(DeadlineCell::get);
    if deadline.is_some_and(|deadline| deadline <= monotonic_nanos()) {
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
        // SAFETY: the handlers only read the clock and atomics, and set the engine's timeout flags.
        unsafe { sigaction(signal, &action) }?;
    }
    Ok(())
}
