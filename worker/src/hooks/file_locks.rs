//! `flock`, which also guards PHP's session files.
//!
//! It parks even with hooks off, since the holder may be a parked task of this very process.

use std::ffi::c_int;

use nix::errno::Errno;

use super::waiting::{keep_trying, to_c};
use crate::interpose::original;
use crate::scheduler;

#[unsafe(no_mangle)]
extern "C" fn flock(fd: c_int, operation: c_int) -> c_int {
    let original = original!(flock: fn(c_int, c_int) -> c_int);
    // SAFETY: it takes no pointer.
    let flock = |operation| unsafe { original(fd, operation) };
    if operation & (libc::LOCK_NB | libc::LOCK_UN) != 0 || !scheduler::has_tasks() {
        return flock(operation);
    }
    let attempt = || Errno::result(flock(operation | libc::LOCK_NB));
    to_c(keep_trying(Some(fd), None, attempt))
}
