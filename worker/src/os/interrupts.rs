//! Ends a script from outside: at a time limit, or for a shutdown.
//!
//! The worker sets no timer. It writes its limits to shared memory, where the supervisor watches
//! them, and is signalled once one has been reached.

use std::ffi::c_int;

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

/// Ignored by default, and unused by PHP.
pub(crate) const SIGNAL: Signal = Signal::SIGURG;

/// The engine then asks for the reason, which may have passed while the signal travelled.
extern "C" fn interrupt(_: c_int) {
    php_sapi::request_attention();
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
        // SAFETY: the handlers only set the engine's interrupt flags.
        unsafe { sigaction(signal, &action) }?;
    }
    Ok(())
}

/// Rust's own handler would let the process live through one of these that was sent to it.
pub(crate) fn die_of_faults() {
    for fault in [Signal::SIGSEGV, Signal::SIGBUS] {
        // SAFETY: the default action runs no code of ours.
        let _ = unsafe { nix::sys::signal::signal(fault, SigHandler::SigDfl) };
    }
}
