//! Undoes a request's operations on System V semaphores, as the kernel would at the end of a fork.
//!
//! A semaphore that the bootstrap made is freed by no request, and would otherwise stay acquired.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_short, c_ushort};

use libc::sembuf;
use nix::errno::Errno;

use crate::modes::snapshot::Fallback;
use crate::os::original;

const SEM_UNDO: c_short = 0x1000;

thread_local! {
    /// The sum of the operations since `forget`, by set and number. `None` until then.
    static SUMS: RefCell<Option<BTreeMap<(c_int, c_ushort), c_short>>> = const { RefCell::new(None) };
}

fn original() -> unsafe extern "C" fn(c_int, *mut sembuf, usize) -> c_int {
    original!(semop: fn(c_int, *mut sembuf, usize) -> c_int)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn semop(set: c_int, first: *mut sembuf, count: usize) -> c_int {
    // SAFETY: the caller's arguments.
    let result = unsafe { original()(set, first, count) };
    if result == 0 {
        // SAFETY: the kernel has just read that many.
        let operations = unsafe { std::slice::from_raw_parts(first, count) };
        // It is gone if the process is exiting.
        let _ = SUMS.try_with(|sums| {
            let Some(sums) = &mut *sums.borrow_mut() else {
                return;
            };
            for operation in operations.iter().filter(|it| it.sem_flg & SEM_UNDO != 0) {
                let sum = sums.entry((set, operation.sem_num)).or_default();
                *sum = sum.saturating_add(operation.sem_op);
            }
        });
    }
    result
}

/// A restore forgets too, by putting the sums back.
pub(crate) fn forget() {
    SUMS.set(Some(BTreeMap::new()));
}

/// Fails if a request has released what the bootstrap held, and another process has taken it.
pub(crate) fn restore() -> Result<(), Fallback> {
    SUMS.with_borrow(|sums| {
        for (&(set, sem_num), &sum) in sums.iter().flatten().filter(|(_, sum)| **sum != 0) {
            let mut reverse = sembuf {
                sem_num,
                sem_op: sum.saturating_neg(),
                sem_flg: SEM_UNDO | libc::IPC_NOWAIT as c_short,
            };
            // SAFETY: it reads one operation. Any other error means that the set has been removed.
            if Errno::result(unsafe { original()(set, &mut reverse, 1) }) == Err(Errno::EAGAIN) {
                return Err(Fallback::Attribute);
            }
        }
        Ok(())
    })
}
