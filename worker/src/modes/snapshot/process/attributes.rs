//! Signal handlers and mask, the alarm, limits, working directory and umask.

use std::ffi::c_int;
use std::io;
use std::os::fd::OwnedFd;
use std::ptr::{null, null_mut};

use nix::fcntl::{OFlag, open};
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::stat::{Mode, umask};

use crate::modes::snapshot::Fallback;
use crate::os::process_changes::{Change, Changes};

const SIGNALS: usize = 64;
const LIMITS: usize = 16;

pub(crate) struct Attributes {
    /// By signal number, less one.
    handlers: [libc::sigaction; SIGNALS],
    pub(crate) mask: SigSet,
    limits: [libc::rlimit; LIMITS],
    directory: OwnedFd,
    umask: Mode,
}

/// Returns the mask as it was.
pub(crate) fn block_signals() -> SigSet {
    (SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)).expect("the arguments are valid")
}

impl Attributes {
    pub(crate) fn record() -> io::Result<Self> {
        let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        let attributes = Self {
            // SAFETY: zeros are a valid action. They stay for the signals that libc reserves.
            handlers: std::array::from_fn(|index| unsafe {
                let mut action = std::mem::zeroed();
                libc::sigaction(index as c_int + 1, null(), &mut action);
                action
            }),
            mask: SigSet::thread_get_mask()?,
            limits: std::array::from_fn(|which| {
                let mut limit = libc::rlimit {
                    rlim_cur: 0,
                    rlim_max: 0,
                };
                // SAFETY: it fills in `limit`.
                unsafe { libc::getrlimit(which as _, &mut limit) };
                limit
            }),
            directory: open(".", flags, Mode::empty())?,
            umask: umask(Mode::empty()),
        };
        umask(attributes.umask);
        // As a fork would not inherit it.
        nix::unistd::alarm::cancel();
        Ok(attributes)
    }

    /// Signals must be blocked. `mask` is the one that the request left.
    pub(crate) fn restore(&self, changes: Changes, mask: &SigSet) -> Result<(), Fallback> {
        if changes.include(Change::Lasting) {
            return Err(Fallback::Attribute);
        }
        if changes.include(Change::Limits) {
            for (which, limit) in self.limits.iter().enumerate() {
                // SAFETY: it reads `limit`. It fails if the request has lowered a hard limit.
                if unsafe { libc::setrlimit(which as _, limit) } != 0 {
                    return Err(Fallback::Attribute);
                }
            }
        }
        if changes.include(Change::Directory) {
            nix::unistd::fchdir(&self.directory).map_err(|_| Fallback::Attribute)?;
        }
        if changes.include(Change::Umask) {
            umask(self.umask);
        }
        if changes.include(Change::Alarm) {
            nix::unistd::alarm::cancel();
        }
        for signal in changes.signals() {
            // SAFETY: the handler was in place when the memory that it uses was saved.
            unsafe { libc::sigaction(signal, &self.handlers[signal as usize - 1], null_mut()) };
        }
        if changes.include(Change::Alarm)
            || changes.signals().next().is_some()
            || *mask != self.mask
        {
            discard_pending_signals();
        }
        Ok(())
    }
}

/// They were meant for the request's handlers, and most would by default end the process.
fn discard_pending_signals() {
    let no_wait = *nix::sys::time::TimeSpec::new(0, 0).as_ref();
    // SAFETY: the set and the time are valid, and no details are asked for.
    while unsafe { libc::sigtimedwait(SigSet::all().as_ref(), null_mut(), &no_wait) } > 0 {}
}
