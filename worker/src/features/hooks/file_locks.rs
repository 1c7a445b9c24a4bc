//! `flock`, which also guards PHP's session files.
//!
//! It parks even with hooks off, since the holder may be a parked fiber of this very process. And no
//! lock outlives the request that took it: PHP forgets a session's if a fatal error comes between
//! the lock and the start of the session.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::os::fd::RawFd;

use nix::errno::Errno;
use php_sapi::builtin;
use shm_proto::queue::Ticket;

use super::waiting::{keep_trying, to_c};
use crate::os::original;
use crate::{channel, scheduler};

thread_local! {
    /// Each with the request that has locked it, unless the bootstrap has.
    static LOCKED: RefCell<Vec<(RawFd, Option<Ticket>)>> = const { RefCell::new(Vec::new()) };
    /// Spares other threads, and a process without locks, a look at the list.
    static HAS_LOCKS: Cell<bool> = const { Cell::new(false) };
}

fn native(fd: RawFd, operation: c_int) -> c_int {
    // SAFETY: it takes no pointer.
    unsafe { original!(flock: fn(c_int, c_int) -> c_int)(fd, operation) }
}

#[unsafe(no_mangle)]
extern "C" fn flock(fd: c_int, operation: c_int) -> c_int {
    let result = if operation & (libc::LOCK_NB | libc::LOCK_UN) != 0 || !scheduler::has_fibers() {
        native(fd, operation)
    } else {
        let attempt = || Errno::result(native(fd, operation | libc::LOCK_NB));
        to_c(keep_trying(Some(fd), None, attempt))
    };
    match (result, operation & libc::LOCK_UN) {
        (0, 0) => note_lock(fd),
        (0, _) => forget(fd),
        _ => {}
    }
    result
}

fn note_lock(fd: RawFd) {
    let taker = (!channel::is_busy()).then(|| channel::with_exchange(|it| it.ticket()));
    // Any other extension's lock may belong to a handle that it keeps between requests.
    let is_scripts = |name: &[u8]| matches!(name, b"standard" | b"SPL" | b"session");
    if let Some(taker) = taker
        .flatten()
        .filter(|_| builtin::extension().is_none_or(is_scripts))
    {
        edit(|locked| match locked.iter_mut().find(|lock| lock.0 == fd) {
            Some((_, owner)) => *owner = owner.and(taker),
            None => locked.push((fd, taker)),
        });
    }
}

fn edit(change: impl FnOnce(&mut Vec<(RawFd, Option<Ticket>)>)) {
    // It is gone if the process is exiting, and in use if a signal handler has come between.
    let _ = LOCKED.try_with(|locked| {
        if let Ok(mut locked) = locked.try_borrow_mut() {
            change(&mut locked);
            HAS_LOCKS.set(!locked.is_empty());
        }
    });
}

/// For a descriptor that is closed, whose lock may live on in a child process.
pub(super) fn forget(fd: RawFd) {
    if HAS_LOCKS.get() {
        edit(|locked| locked.retain(|lock| lock.0 != fd));
    }
}

pub(crate) fn release_file_locks(request: Ticket) {
    if HAS_LOCKS.get() {
        edit(|locked| {
            for (fd, _) in locked.extract_if(.., |lock| lock.1 == Some(request)) {
                native(fd, libc::LOCK_UN);
            }
        });
    }
}
