//! Keeps OPcache's usage lock from one request to the next while they run back to back.
//!
//! OPcache takes a read lock on a file for each request, so that no process restarts the cache under
//! it. Those two system calls are a fifth of a short request. A kept lock looks to the others like
//! one longer request. It delays no restart: with one pending, OPcache begins each request by taking
//! another lock on that file, and we let go first.

use std::cell::Cell;
use std::ffi::c_int;

use libc::{F_RDLCK, F_SETLK, F_SETLKW, F_UNLCK};

use crate::ffi;

#[derive(Clone, Copy, PartialEq, Eq)]
enum LockState {
    /// The engine is starting, and OPcache has not locked its file yet.
    Unknown,
    /// Every call goes to the kernel.
    Off,
    Free,
    /// OPcache has taken the usage lock in this request, and done nothing else to the file.
    InUse,
    /// OPcache believes that it has let go.
    Kept,
}

thread_local! {
    static STATE: Cell<LockState> = const { Cell::new(LockState::Off) };
    static FILE: Cell<c_int> = const { Cell::new(-1) };
}

/// Calls `start`, in which OPcache is the first to wait for a lock, and so learns its file.
///
/// # Safety
/// The process must have one thread.
pub(crate) unsafe fn find_file_during<T>(start: impl FnOnce() -> T) -> T {
    // SAFETY: no other thread reads it yet.
    unsafe { ffi::ox_answers_lock = Some(answer) };
    STATE.set(LockState::Unknown);
    let started = start();
    STATE.set(LockState::Off);
    started
}

/// From now on the lock outlasts a request. The caller must `release` it before it sleeps.
pub fn keep_between_requests() {
    STATE.set(LockState::Free);
}

pub fn release() {
    if STATE.get() == LockState::Kept {
        STATE.set(LockState::Free);
        let everything = libc::flock {
            l_type: F_UNLCK as _,
            l_whence: libc::SEEK_SET as _,
            l_start: 0,
            l_len: 0,
            l_pid: 0,
        };
        // SAFETY: the argument is the live value that this command expects.
        unsafe { libc::fcntl(FILE.get(), F_SETLK, &raw const everything) };
    }
}

unsafe extern "C" fn answer(fd: c_int, command: c_int, lock: *const ffi::flock) -> bool {
    // SAFETY: whoever calls `fcntl` with a command about locks passes this structure.
    let lock = unsafe { *lock };
    let call = (command, lock.l_type.into(), lock.l_start, lock.l_len);
    let (next, is_answered) = match (STATE.get(), call) {
        (LockState::Unknown, (F_SETLKW, ..)) => {
            FILE.set(fd);
            (LockState::Off, false)
        }
        (LockState::Unknown | LockState::Off, _) => return false,
        _ if fd != FILE.get() => return false,
        (LockState::Kept, (F_SETLK, F_RDLCK, 1, 1)) => (LockState::InUse, true),
        (LockState::Free, (F_SETLK, F_RDLCK, 1, 1)) => {
            // Only a lock that the kernel has granted may be kept. If not, OPcache asks it too.
            // SAFETY: these are the caller's own arguments.
            let granted = unsafe { libc::syscall(libc::SYS_fcntl, fd, command, &raw const lock) };
            match granted {
                0 => (LockState::InUse, true),
                _ => (LockState::Free, false),
            }
        }
        (LockState::InUse, (F_SETLK, F_UNLCK, 0, 0)) => (LockState::Kept, true),
        _ => {
            release();
            (LockState::Free, false)
        }
    };
    STATE.set(next);
    is_answered
}
