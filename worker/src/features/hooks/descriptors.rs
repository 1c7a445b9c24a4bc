//! Notices when one fiber closes a descriptor that another waits on. epoll would say nothing.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ffi::c_int;
use std::os::fd::RawFd;

use crate::os::original;
use crate::scheduler::{self, FiberId};

thread_local! {
    static WATCHED: RefCell<BTreeSet<(RawFd, FiberId)>> = const { RefCell::new(BTreeSet::new()) };
    /// Spares other threads, and a process in which nothing waits, a look at the set.
    static WATCHES: Cell<usize> = const { Cell::new(0) };
    /// Grows whenever a watched descriptor is closed.
    static CLOSES: Cell<u64> = const { Cell::new(0) };
}

pub(super) struct CloseWatch<'a> {
    descriptors: &'a [(RawFd, i16)],
    fiber: FiberId,
    closes: u64,
}

impl<'a> CloseWatch<'a> {
    pub(super) fn new(descriptors: &'a [(RawFd, i16)]) -> Self {
        let watch = Self {
            descriptors,
            fiber: scheduler::current(),
            closes: CLOSES.get(),
        };
        WATCHES.set(WATCHES.get() + 1);
        WATCHED.with_borrow_mut(|watched| watched.extend(watch.entries()));
        watch
    }

    pub(super) fn saw_close(&self) -> bool {
        self.closes != CLOSES.get()
            && WATCHED.with_borrow(|watched| self.entries().any(|entry| !watched.contains(&entry)))
    }

    fn entries(&self) -> impl Iterator<Item = (RawFd, FiberId)> {
        self.descriptors.iter().map(|&(fd, _)| (fd, self.fiber))
    }
}

impl Drop for CloseWatch<'_> {
    fn drop(&mut self) {
        WATCHES.set(WATCHES.get() - 1);
        WATCHED
            .with_borrow_mut(|watched| self.entries().for_each(|entry| _ = watched.remove(&entry)));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn close(fd: c_int) -> c_int {
    if WATCHES.get() > 0 {
        wake_watchers(fd);
    }
    super::file_locks::forget(fd);
    // SAFETY: the caller's argument.
    unsafe { original!(close: fn(c_int) -> c_int)(fd) }
}

fn wake_watchers(fd: RawFd) {
    let all = (fd, FiberId(i64::MIN))..=(fd, FiberId(i64::MAX));
    // It is gone if the process is exiting.
    let _ = WATCHED.try_with(|watched| {
        let mut watched = watched.borrow_mut();
        while let Some(&entry) = watched.range(all.clone()).next() {
            watched.remove(&entry);
            CLOSES.set(CLOSES.get() + 1);
            scheduler::wake(entry.1);
        }
    });
}
