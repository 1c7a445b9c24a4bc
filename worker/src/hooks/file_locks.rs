//! `flock`, which also guards PHP's session files.
//!
//! It parks even with hooks off, since the holder may be a parked task of this very process.

use std::ffi::c_int;

use nix::errno::Errno;

use crate::interpose::original;
use crate::scheduler::{self, Outcome, Wait, after};

/// The kernel reports no readiness for a lock, so it is tried at intervals that grow to this.
const LONGEST_PAUSE: f64 = 0.016;

#[unsafe(no_mangle)]
extern "C" fn flock(fd: c_int, operation: c_int) -> c_int {
    let original = original!(flock: fn(c_int, c_int) -> c_int);
    // SAFETY: it takes no pointer.
    let flock = |operation| unsafe { original(fd, operation) };
    if operation & (libc::LOCK_NB | libc::LOCK_UN) != 0 || !scheduler::has_tasks() {
        return flock(operation);
    }
    let mut pause = LONGEST_PAUSE / 64.0;
    loop {
        let result = flock(operation | libc::LOCK_NB);
        if result == 0 || Errno::last() != Errno::EWOULDBLOCK {
            return result;
        }
        let wait = Wait {
            until: Some(after(pause)),
            ..Wait::default()
        };
        if scheduler::wait_until(wait, || false) == Outcome::Interrupted {
            // The session extension would retry after EINTR.
            Errno::ECANCELED.set();
            return -1;
        }
        pause = LONGEST_PAUSE.min(pause * 2.0);
    }
}
