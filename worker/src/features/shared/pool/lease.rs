//! A resource in use. One that is dropped without a release is discarded.

use std::cell::{Cell, RefCell};

use php_sapi::extension::{Result, State, Tracer, Value};
use rustc_hash::FxHashMap;
use shm_proto::shared::Hold;

use super::callables::Callables;
use super::local::LocalPool;
use crate::features::shared::process;
use crate::scheduler::{self, FiberId, scope};

struct LeasedSlot {
    /// `None` once a snapshot has pinned it.
    hold: Option<Hold>,
    /// The request whose fatal error would end it.
    scope: FiberId,
}

thread_local! {
    static SLOTS: RefCell<FxHashMap<u64, LeasedSlot>> = RefCell::default();
    static LAST_NUMBER: Cell<u64> = const { Cell::new(0) };
}

pub(super) struct Lease {
    number: u64,
    resource: RefCell<Value>,
}

impl State for Lease {
    fn trace(&self, tracer: &mut Tracer) {
        tracer.visit(&self.resource.borrow());
    }
}

impl Lease {
    pub(super) fn new(hold: Hold, resource: Value) -> Self {
        let number = LAST_NUMBER.replace(LAST_NUMBER.get() + 1);
        let (hold, scope) = (Some(hold), scope());
        SLOTS.with_borrow_mut(|slots| slots.insert(number, LeasedSlot { hold, scope }));
        Self {
            number,
            resource: RefCell::new(resource),
        }
    }

    pub(super) fn fill(self, callables: &Callables) -> Result<Self> {
        self.resource.replace(callables.make()?);
        Ok(self)
    }

    /// `None` once it has ended.
    pub(super) fn resource(&self) -> Option<Value> {
        (SLOTS.with_borrow(|slots| slots.contains_key(&self.number)))
            .then(|| self.resource.borrow().clone())
    }

    fn take_slot(&self) -> Option<Hold> {
        SLOTS
            .with_borrow_mut(|slots| slots.remove(&self.number))?
            .hold
    }

    pub(super) fn release(&self) -> Result<()> {
        let (slot, resource) = (self.take_slot(), self.resource.take());
        let Some(slot) = slot else {
            return Ok(());
        };
        // A fiber that is being ended from outside may be half way through an exchange.
        let was_cut_short = scheduler::has_fibers() && scheduler::was_terminated();
        match LocalPool::find(slot.entry()).filter(|_| !was_cut_short) {
            Some(local) => local.take_back(slot, resource),
            None => {
                drop(resource);
                process::release(slot);
                Ok(())
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        drop(self.resource.take());
        self.take_slot().into_iter().for_each(process::release);
    }
}

/// Frees the running request's slots, so that none of its resources is used again.
pub(crate) fn note_fatal_error() {
    let scope = scope();
    let ended: Vec<_> = SLOTS.with_borrow_mut(|slots| {
        (slots.extract_if(|_, slot| slot.scope == scope && slot.hold.is_some())).collect()
    });
    (ended.into_iter().filter_map(|(_, slot)| slot.hold)).for_each(process::release);
}

pub(super) fn pin_all() {
    SLOTS.with_borrow_mut(|slots| slots.values_mut().for_each(|slot| slot.hold = None));
}

pub(super) fn forget_all() {
    SLOTS.take();
}
