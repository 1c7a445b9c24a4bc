//! What all the objects of one request share. A request that asks for none of it has no entry.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use php_sapi::extension::{Array, Result};

use super::owner::Owner;
use super::uploads::Form;
use crate::channel::with_running;

#[derive(Default)]
pub(super) struct Values {
    pub(super) attributes: Cell<Array>,
    pub(super) form: OnceCell<Form>,
}

thread_local! {
    static VALUES: RefCell<HashMap<Owner, Rc<Values>>> = RefCell::default();
}

impl Values {
    /// Throws unless `owner` is running. After the release they are empty and keep nothing, since
    /// nobody would release them again.
    pub(super) fn of(owner: Owner) -> Result<Rc<Self>> {
        owner.check()?;
        Ok(match with_running(|request| request.values_released) {
            Some(false) => VALUES.with_borrow_mut(|all| all.entry(owner).or_default().clone()),
            _ => Rc::default(),
        })
    }
}

pub(crate) fn release_values() {
    with_running(|request| request.values_released = true);
    let values = VALUES.with_borrow_mut(|all| match all.is_empty() {
        true => None,
        false => all.remove(&Owner::running()?),
    });
    drop(values);
}

/// For the end of the engine's request. Until then a session handler may still use the values.
pub(crate) fn forget_values() {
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
