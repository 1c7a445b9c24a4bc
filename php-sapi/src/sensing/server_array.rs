//! `$_SERVER` before the request: an array that still lacks the request's keys.
//!
//! Libraries pass `$_SERVER` around as a whole, only to read a setting from it. So the script may
//! copy the array, and read and write its other keys. Each copy is listed as *partial*, and gets
//! the request's keys at delivery. Any other use of one is an observation.
//!
//! Each function must be called on the engine's thread, with valid values.

use std::cell::{Cell, RefCell};

use super::values::{array, kind, resolved, text};
use super::{Subject, observe, observe_long_run, sensor, spend};
use crate::engine::{catch_bailout, global};
use crate::{Bailout, ffi, table};

/// An array that is nested deeper may hold itself, and counts as holding a partial one.
const MAX_DEPTH: usize = 64;

thread_local! {
    /// The list holds a reference to each.
    static PARTIAL: RefCell<Vec<*mut ffi::HashTable>> = const { RefCell::new(Vec::new()) };
    /// The variable into which the running instruction puts a changed copy of one.
    static WRITTEN: Cell<Option<*mut ffi::zval>> = const { Cell::new(None) };
}

pub(super) unsafe fn prepare() -> Result<(), Bailout> {
    // SAFETY: a request has begun, and the closure owns nothing.
    unsafe {
        // PHP would build these two once some code mentions them, which may be before delivery.
        catch_bailout(|| {
            for name in ["_SERVER", "_REQUEST"] {
                ffi::zend_is_auto_global_str(name.as_ptr().cast(), name.len());
            }
        })?;
        list(&raw mut global!(core_globals.http_globals)[ffi::TRACK_VARS_SERVER as usize]);
    }
    Ok(())
}

pub(super) fn forget() {
    PARTIAL.take();
    WRITTEN.take();
}

unsafe fn list(value: *mut ffi::zval) {
    // SAFETY: as for the module. An array that has been written to has a count.
    unsafe {
        if let Some(array) = array(value).filter(|&array| !is_partial(array)) {
            (*array).gc.refcount += 1;
            PARTIAL.with_borrow_mut(|partial| partial.push(array));
        }
    }
}

/// Frees those that only the list holds. It may bail out.
unsafe fn prune() {
    // SAFETY: as for the module.
    unsafe {
        let take_unused = |all: &mut Vec<_>| {
            let is_unused = |&array: &*mut ffi::HashTable| (*array).gc.refcount == 1;
            all.iter().position(is_unused).map(|at| all.swap_remove(at))
        };
        while let Some(array) = PARTIAL.with_borrow_mut(take_unused) {
            ffi::zend_array_destroy(array);
        }
    }
}

fn is_partial(array: *mut ffi::HashTable) -> bool {
    PARTIAL.with_borrow(|partial| partial.contains(&array))
}

unsafe fn holds_partial(value: *mut ffi::zval) -> bool {
    // SAFETY: as for the module.
    unsafe { array(value) }.is_some_and(is_partial)
}

/// The running instruction is about to write to the array in `variable`.
pub(super) unsafe fn follow_write(variable: *mut ffi::zval) {
    // SAFETY: as for the module.
    WRITTEN.set(unsafe { holds_partial(variable) }.then_some(variable));
}

/// Call it before any code that follows such an instruction. It may bail out.
pub(super) unsafe fn settle() {
    if let Some(variable) = WRITTEN.take() {
        // SAFETY: no instruction has run since that could have freed the variable.
        unsafe {
            list(variable);
            prune();
        }
    }
}

fn observe_whole() -> Result<(), Bailout> {
    observe(Subject::Request, "$_SERVER as a whole")
}

fn check_name(key: &[u8]) -> Result<(), Bailout> {
    match sensor().is_some_and(|sensor| super::is_request_key(sensor, key)) {
        true => observe(
            Subject::Request,
            format_args!("$_SERVER['{}']", key.escape_ascii()),
        ),
        false => Ok(()),
    }
}

/// For what uses one key of `container`.
pub(super) unsafe fn check_key(
    container: *mut ffi::zval,
    key: *mut ffi::zval,
) -> Result<(), Bailout> {
    // SAFETY: as for the module.
    unsafe {
        match holds_partial(container).then(|| text(key)) {
            None => Ok(()),
            Some(Some(name)) => check_name(name),
            Some(None) if kind(resolved(key)) == ffi::IS_LONG => Ok(()),
            Some(None) => observe_whole(),
        }
    }
}

/// For `container[key] op= value`, in two cases that cannot be followed. For a missing key the
/// engine calls the error handler, and drops the write if the array has gained a reference meanwhile,
/// as it does from the list. And adding to an element that is a partial array would copy that unseen.
pub(super) unsafe fn check_update(
    container: *mut ffi::zval,
    key: *mut ffi::zval,
    value: *mut ffi::zval,
) -> Result<(), Bailout> {
    // SAFETY: as for the module.
    unsafe {
        let has = |name: &[u8]| table::find::<()>(array(container)?, name);
        let lacks_key = holds_partial(container) && text(key).and_then(has).is_none();
        let has_partial = |array: *mut ffi::HashTable| {
            table::entries(array).any(|(_, element)| holds_partial(element))
        };
        match lacks_key || (array(value).and(array(container))).is_some_and(has_partial) {
            true => observe_whole(),
            false => Ok(()),
        }
    }
}

/// For `target += added`.
pub(super) unsafe fn check_addition(
    target: *mut ffi::zval,
    added: *mut ffi::zval,
) -> Result<(), Bailout> {
    // SAFETY: as for the module.
    unsafe {
        let Some(added) = array(added).filter(|_| holds_partial(target)) else {
            return Ok(());
        };
        let mut names = table::entries(added).filter(|((name, _), _)| !name.is_null());
        names.try_for_each(|((name, _), _)| check_name(table::bytes(name)))
    }
}

/// For what uses all keys of `value`.
pub(super) unsafe fn check_whole(value: *mut ffi::zval) -> Result<(), Bailout> {
    // SAFETY: as for the module.
    match unsafe { holds_partial(value) } {
        true => observe_whole(),
        false => Ok(()),
    }
}

/// For what may also use the arrays inside `value`.
pub(super) unsafe fn check_within(value: *mut ffi::zval) -> Result<(), Bailout> {
    unsafe fn search(value: *mut ffi::zval, depth: usize) -> Option<fn() -> Result<(), Bailout>> {
        // SAFETY: as for the module. Nothing runs that could change an array.
        unsafe {
            let array = array(value).filter(|&it| (*it).gc.u.type_info & ffi::GC_IMMUTABLE == 0)?;
            if is_partial(array) || depth == MAX_DEPTH {
                Some(observe_whole)
            } else if !spend((*array).nNumUsed) {
                Some(observe_long_run)
            } else {
                table::entries(array).find_map(|(_, element)| search(element, depth + 1))
            }
        }
    }
    // SAFETY: as for the module. After delivery there is nothing left to find.
    let found = sensor().and_then(|_| unsafe { search(value, 0) });
    found.map_or(Ok(()), |observe| observe())
}

/// Adds the request's keys to each partial array, in place. It may bail out.
pub(super) unsafe fn complete(
    variables: *mut ffi::HashTable,
    is_request_key: impl Fn(&[u8]) -> bool,
) {
    // SAFETY: as for the module. No loop runs over a partial array, and nothing points into one.
    unsafe {
        for index in 0..PARTIAL.with_borrow(Vec::len) {
            let partial = PARTIAL.with_borrow(|partial| partial[index]);
            ffi::zend_hash_extend(partial, (*partial).nNumUsed + (*variables).nNumUsed, false);
            for mut entry in table::buckets(variables) {
                if !entry.key.is_null() && is_request_key(table::bytes(entry.key)) {
                    ffi::ox_add_ref(&mut entry.val);
                    ffi::zend_hash_update(partial, entry.key, &mut entry.val);
                }
            }
        }
    }
}
