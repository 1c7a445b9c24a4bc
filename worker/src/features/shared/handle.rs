//! The state of a `Shareable` object: one reference to an entry.

use std::cell::Cell;

use php_sapi::extension::{Call, Class, ClassDraft, Declarations, Result, State, Stop, Value};
use shm_proto::shared::{self, Entry, Hold, Kind, Transaction};

use super::exceptions::{SHARED, TYPE, UNINITIALIZED};
use super::pool;
use super::process::{self, change, heap};

pub(super) static SHAREABLE: Class = Class::named(r"OxPHP\Shared\Shareable");

/// In the order of [`Kind`].
static CLASSES: [Class; 8] = [
    Class::named(r"OxPHP\Shared\Counter"),
    Class::named(r"OxPHP\Shared\Flag"),
    Class::named(r"OxPHP\Shared\Once"),
    Class::named(r"OxPHP\Shared\Atomic"),
    Class::named(r"OxPHP\Shared\Map"),
    Class::named(r"OxPHP\Shared\Mutex"),
    Class::named(r"OxPHP\Shared\Channel"),
    Class::named(r"OxPHP\Shared\Pool"),
];

pub(super) struct Handle {
    hold: Cell<Hold>,
    epoch: Cell<u32>,
}

impl State for Handle {}

impl Handle {
    pub(super) fn new(hold: Hold) -> Self {
        Self {
            hold: Cell::new(hold),
            epoch: Cell::new(process::epoch()),
        }
    }

    /// `None` for anything but a `Shareable`.
    #[inline]
    pub(super) fn entry_of(value: &Value) -> Result<Option<Entry>> {
        match value.state::<Self>() {
            Some(handle) => handle.entry().map(Some),
            None if value.is_instance_of(&SHAREABLE) => Err(uninitialized()),
            None => Ok(None),
        }
    }

    #[inline]
    pub(super) fn entry(&self) -> Result<Entry> {
        if self.epoch.get() != process::epoch() {
            self.adopt()?;
        }
        Ok(self.hold.get().entry())
    }

    /// A forked child takes a reference of its own, if the entry is still there.
    #[cold]
    fn adopt(&self) -> Result<()> {
        (self.hold).set(change(|change| change.refer(self.hold.get().entry()))?);
        self.epoch.set(process::epoch());
        Ok(())
    }

    pub(super) fn into_object(self) -> Result<Value> {
        CLASSES[heap().kind(self.entry()?) as usize].instance(self)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.epoch.get() == process::epoch() {
            let entry = self.hold.get().entry();
            let is_pool = heap().kind(entry) == Kind::Pool;
            process::release(self.hold.get());
            if is_pool && !heap().exists(entry) {
                pool::tend_soon();
            }
        }
    }
}

#[cold]
fn uninitialized() -> Stop {
    UNINITIALIZED.throw("The shared object's constructor has not run")
}

/// The entry of `$this`, for a call that does not count as an operation.
#[inline]
pub(super) fn entry(call: &Call) -> Result<Entry> {
    (call.this().state::<Handle>()).map_or_else(|| Err(uninitialized()), Handle::entry)
}

/// The entry of `$this`, on which this call is one operation.
#[inline]
pub(super) fn operand(call: &Call) -> Result<Entry> {
    let entry = entry(call)?;
    heap().count_operation(entry);
    Ok(entry)
}

pub(super) fn construct(
    call: &Call,
    create: impl FnOnce(&mut Transaction) -> shared::Result<Hold>,
) -> Result<()> {
    call.construct(Handle::new(change(create)?))
}

/// Throws for 0 and below, and for anything but an integer.
pub(super) fn positive(value: &Value, name: &str) -> Result<u64> {
    (value.as_int().filter(|&number| number > 0))
        .map(|number| number as u64)
        .ok_or_else(|| TYPE.throw(format!("${name} must be an int greater than 0")))
}

pub(super) fn refuse_cloning(class: ClassDraft) -> ClassDraft {
    class.method("__clone(): void", |_| {
        Err::<(), _>(SHARED.throw("A shared object cannot be cloned; pass it on as it is"))
    })
}

/// What the eight classes have in common.
pub(super) fn class(api: &Declarations, kind: Kind) -> ClassDraft<'_> {
    refuse_cloning(api.class(&CLASSES[kind as usize]).is_final().with_state())
        .implements(&SHAREABLE)
        .method("id(): int", |call| Ok(entry(call)?.id() as i64))
}
