//! What this process has of each pool: its callables, and the idle resources.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use php_sapi::extension::{Result, Value, check};
use php_sapi::guard;
use rustc_hash::FxHashMap;
use shm_proto::monotonic_nanos;
use shm_proto::shared::{Entry, Eviction, Hold};

use super::callables::Callables;
use super::lease::Lease;
use crate::features::shared::exceptions::SHARED;
use crate::features::shared::process::{change, heap};
use crate::features::shared::waiting::open_bell;
use crate::scheduler;

const NEVER: u64 = u64::MAX;

thread_local! {
    static POOLS: RefCell<FxHashMap<Entry, Rc<LocalPool>>> = RefCell::default();
    /// When an idle resource may have expired, or be wanted elsewhere.
    static TENDING_DUE: Cell<u64> = const { Cell::new(NEVER) };
}

pub(super) struct Idle {
    resource: Value,
    slot: Hold,
    expires: u64,
}

pub(super) struct LocalPool {
    pub(super) callables: Callables,
    /// The most recently used is last.
    idle: RefCell<Vec<Idle>>,
}

impl LocalPool {
    pub(super) fn open(pool: Entry, callables: Callables) -> Rc<Self> {
        close_ended();
        let new = Rc::new(Self {
            callables,
            idle: RefCell::default(),
        });
        // Another fiber may have opened it meanwhile. `new` is dropped after the borrow.
        POOLS.with_borrow_mut(|pools| pools.entry(pool).or_insert_with(|| new.clone()).clone())
    }

    pub(super) fn find(pool: Entry) -> Option<Rc<Self>> {
        POOLS.with_borrow(|pools| pools.get(&pool).cloned())
    }

    pub(super) fn find_or_fetch(pool: Entry) -> Result<Option<Rc<Self>>> {
        match Self::find(pool) {
            None => Ok(Callables::fetch(pool)?.map(|callables| Self::open(pool, callables))),
            found => Ok(found),
        }
    }

    pub(super) fn require(pool: Entry) -> Result<Rc<Self>> {
        Self::find_or_fetch(pool)?.ok_or_else(|| {
            SHARED.throw(
                "The pool's callables cannot be passed to this process; get the pool with \
                 Registry::pool(), or give it closures that capture no objects",
            )
        })
    }

    pub(super) fn freshest_slot(&self) -> Option<Hold> {
        self.idle.borrow().last().map(|idle| idle.slot)
    }

    /// Its slot has just been marked as in use.
    pub(super) fn lend_freshest(&self) -> Lease {
        let idle = self.idle.borrow_mut().pop().expect("a slot was idle");
        Lease::new(idle.slot, idle.resource)
    }

    pub(super) fn take_back(&self, slot: Hold, resource: Value) -> Result<()> {
        // Without a bell, nobody could ask for the slot.
        let rests = open_bell().and_then(|_| change(|change| Ok(change.rest_slot(slot))));
        if rests != Ok(true) {
            let reason = match heap().is_stopping() {
                true => Eviction::Shutdown,
                false => Eviction::Evict,
            };
            return self.destroy(slot, resource, reason).and(rests.map(drop));
        }
        let expires = match heap().idle_timeout_nanos(slot.entry()) {
            0 => NEVER,
            timeout => monotonic_nanos().saturating_add(timeout),
        };
        self.idle.borrow_mut().push(Idle {
            resource,
            slot,
            expires,
        });
        tend_by(expires);
        Ok(())
    }

    /// The slot is free only once the resource has gone, whatever happens on the way.
    fn destroy(&self, slot: Hold, resource: Value, reason: Eviction) -> Result<()> {
        heap().count_eviction(slot.entry(), reason);
        let _lease = Lease::new(slot, Value::null());
        self.callables.destroy(resource).and_then(|()| check())
    }

    /// Destroys those for which there is a reason, and returns how many.
    pub(super) fn evict(&self, reason: impl Fn(&Idle) -> Option<Eviction>) -> Result<i64> {
        let next = || {
            let mut idle = self.idle.borrow_mut();
            let (index, reason) =
                (idle.iter().enumerate()).find_map(|(index, it)| Some((index, reason(it)?)))?;
            Some((idle.remove(index), reason))
        };
        // No more than were there, since `$destroy` may use the pool.
        let (most, mut count) = (self.idle.borrow().len(), 0);
        for (idle, reason) in std::iter::from_fn(next).take(most) {
            self.destroy(idle.slot, idle.resource, reason)?;
            count += 1;
        }
        Ok(count)
    }
}

fn all() -> Vec<Rc<LocalPool>> {
    POOLS.with_borrow(|pools| pools.values().cloned().collect())
}

/// Lets go of the callables of pools that have been freed.
fn close_ended() {
    let ended: Vec<_> =
        POOLS.with_borrow_mut(|pools| pools.extract_if(|&pool, _| !heap().exists(pool)).collect());
    drop(ended);
}

/// Takes those of a pool that was made only for them.
pub(crate) fn obtain_callables(pool: Entry, donor: Entry) {
    if let Some(donor) = LocalPool::find(donor) {
        LocalPool::open(pool, donor.callables.clone());
    }
}

fn tend_by(moment: u64) {
    if moment < TENDING_DUE.get() {
        TENDING_DUE.set(moment);
        scheduler::wake_at(moment);
    }
}

pub(crate) fn tend_soon() {
    if POOLS.with_borrow(|pools| !pools.is_empty()) {
        TENDING_DUE.set(0);
    }
}

#[inline]
pub(crate) fn is_tending_due() -> bool {
    TENDING_DUE.get() != NEVER && TENDING_DUE.get() <= monotonic_nanos()
}

/// Destroys the idle resources that have expired, or whose slot is wanted back.
pub(crate) fn tend() -> Result<()> {
    TENDING_DUE.set(NEVER);
    let now = monotonic_nanos();
    for local in all() {
        let evicted = local.evict(|idle| match heap().is_flagged(idle.slot) {
            _ if idle.expires <= now => Some(Eviction::IdleTimeout),
            wanted => wanted.then_some(Eviction::Evict),
        });
        evicted.inspect_err(|_| TENDING_DUE.set(0))?;
        let oldest = local.idle.borrow().first().map(|idle| idle.expires);
        tend_by(oldest.unwrap_or(NEVER));
    }
    close_ended();
    Ok(())
}

/// When this process's PHP objects are about to end.
pub(crate) fn destroy_idle_resources() {
    for local in all() {
        // Each round takes at least one, even if its `$destroy` is fatal.
        let count = local.idle.borrow().len();
        for _ in 0..count {
            guard::run(|| _ = local.evict(|_| Some(Eviction::Shutdown)));
        }
    }
    TENDING_DUE.set(NEVER);
}

/// Runs no destructor.
pub(super) fn forget_idle() {
    (all().iter()).for_each(|local| std::mem::forget(local.idle.take()));
}

/// When the engine's request has ended, and taken the values with it.
pub(crate) fn forget_values() {
    for local in POOLS.take().into_values().filter_map(Rc::into_inner) {
        std::mem::forget(local.callables);
        (local.idle.into_inner().into_iter()).for_each(std::mem::forget);
    }
    TENDING_DUE.set(NEVER);
}
