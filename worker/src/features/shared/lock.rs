//! A lock that a fiber holds while PHP code runs: on a mutex, a once cell or a name.
//!
//! The hold is listed here and not only on the stack, since after a fatal error a script's own
//! suspended fiber is never unwound.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use php_sapi::extension::Result;
use shm_proto::shared::{self, Hold, Owner, Transaction};

use super::exceptions::STALE_HANDLE;
use super::process::{self, change};
use crate::scheduler::{self, FiberId};

thread_local! {
    static HELD: RefCell<BTreeMap<(FiberId, u64), Hold>> = const { RefCell::new(BTreeMap::new()) };
    static LAST_NUMBER: Cell<u64> = const { Cell::new(0) };
}

/// Dropping it unlocks, and changes nothing else.
pub(super) struct HeldLock((FiberId, u64));

impl HeldLock {
    pub(super) fn new(hold: Hold) -> Self {
        LAST_NUMBER.set(LAST_NUMBER.get() + 1);
        let key = (scheduler::current(), LAST_NUMBER.get());
        HELD.with_borrow_mut(|held| held.insert(key, hold));
        Self(key)
    }

    /// Makes a change and unlocks, in one step.
    pub(super) fn commit(
        self,
        write: impl FnOnce(&mut Transaction) -> shared::Result<()>,
    ) -> Result<()> {
        let hold = (HELD.with_borrow(|held| held.get(&self.0).copied())).ok_or_else(|| {
            STALE_HANDLE
                .throw("The lock belongs to another process, or to a request that has ended")
        })?;
        change(|change| write(change).map(|()| change.release(hold)))?;
        HELD.with_borrow_mut(|held| held.remove(&self.0));
        Ok(())
    }
}

impl Drop for HeldLock {
    fn drop(&mut self) {
        if let Some(hold) = HELD.with_borrow_mut(|held| held.remove(&self.0)) {
            process::release(hold);
        }
    }
}

/// Whether waiting for that owner could never end.
pub(super) fn would_deadlock(owner: Owner) -> bool {
    match owner {
        Owner::ThisTask => true,
        Owner::ThisProcess => !scheduler::can_park(),
        Owner::Other => false,
    }
}

/// When a request or a coroutine ends.
pub(crate) fn release_fiber(fiber: FiberId) {
    let any = |held: &BTreeMap<_, _>| Some(*held.range((fiber, 0)..=(fiber, u64::MAX)).next()?.0);
    while let Some(key) = HELD.with_borrow(any) {
        drop(HeldLock(key));
    }
}

pub(super) fn forget_all() {
    HELD.take();
}
