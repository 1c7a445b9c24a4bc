//! The decorators' objects. They belong to a tree of coroutines, such as a request.

use std::cell::RefCell;
use std::collections::BTreeMap;

use php_sapi::extension::{Result, Value};
use php_sapi::intercept::{Attribute, Occurrence};

use crate::scheduler::{self, FiberId};

struct Instance {
    object: Value,
    _pin: Value,
}

type Instances = BTreeMap<Occurrence, Instance>;

thread_local! {
    static BY_TREE: RefCell<BTreeMap<FiberId, Instances>> = const { RefCell::new(BTreeMap::new()) };
}

pub(super) fn get(attribute: &Attribute) -> Result<Value> {
    let (root, key) = (scheduler::root(), attribute.occurrence());
    let existing = || BY_TREE.with_borrow(|all| Some(all.get(&root)?.get(&key)?.object.clone()));
    if let Some(object) = existing() {
        return Ok(object);
    }
    let (object, _pin) = (attribute.instantiate()?, attribute.pin()?);
    // The constructor may have parked, and another coroutine been quicker.
    Ok(existing().unwrap_or_else(|| {
        let instance = Instance {
            object: object.clone(),
            _pin,
        };
        BY_TREE.with_borrow_mut(|all| all.entry(root).or_default().insert(key, instance));
        object
    }))
}

pub(crate) fn has_instances(root: FiberId) -> bool {
    BY_TREE.with_borrow(|all| all.contains_key(&root))
}

/// Runs destructors.
pub(crate) fn release_instances(root: FiberId) {
    drop(BY_TREE.with_borrow_mut(|all| all.remove(&root)));
}

pub(super) fn forget() {
    (BY_TREE.take().into_values())
        .flat_map(Instances::into_values)
        .for_each(std::mem::forget);
}
