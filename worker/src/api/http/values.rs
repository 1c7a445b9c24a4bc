//! What all the objects of one request share. A request that asks for none of it has no entry.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use php_sapi::extension::{Array, Result};

use super::owner::Owner;
use super::uploads::Form;

#[derive(Default)]
pub(super) struct Values {
    pub(super) attributes: Cell<Array>,
    pub(super) form: OnceCell<Form>,
}

thread_local! {
    static VALUES: RefCell<HashMap<Owner, Rc<Values>>> = RefCell::default();
}

impl Values {
    /// Throws unless `owner` is running.
    pub(super) fn of(owner: Owner) -> Result<Rc<Self>> {
        owner.check()?;
        Ok(VALUES.with_borrow_mut(|all| all.entry(owner).or_default().clone()))
    }
}

pub(in crate::api) fn release_values() {
    let take = |all: &mut HashMap<_, _>| match all.is_empty() {
        true => None,
        false => all.remove(&Owner::running()?),
    };
    // A destructor may set another attribute.
    while let Some(values) = VALUES.with_borrow_mut(take) {
        drop(values);
    }
}

/// For what was stored after the release, as by a session handler: PHP has freed it by now.
pub(in crate::api) fn forget_values() {
    VALUES.with_borrow_mut(|all| {
        for values in all.drain().filter_map(|(_, values)| Rc::into_inner(values)) {
            let form = values.form.into_inner();
            std::mem::forget((values.attributes, form.map(|form| form.fields)));
        }
    });
}

/// As `OnceCell::get_or_init`, for work that can fail or come back here through PHP code.
pub(super) fn cached<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}
