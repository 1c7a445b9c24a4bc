//! The directory that `readdir()` and its kin use when given none. PHP hides it, so they are told
//! which one the running request has opened last.

use std::cell::Cell;
use std::ffi::CStr;

use super::{call, is_watching, kind};
use crate::engine::{catch_bailout, global};
use crate::wrap::{Call, Wrapping};
use crate::{Bailout, ffi};

thread_local! {
    /// The number of its resource, or 0. Numbers are never reused.
    pub(super) static LAST_OPENED: Cell<ffi::zend_ulong> = const { Cell::new(0) };
}

pub(super) fn watch(functions: &Wrapping) {
    for name in ["opendir", "dir"] {
        functions.wrap_when(name, is_watching, &open);
    }
    for name in [c"readdir", c"rewinddir", c"closedir"] {
        let around = Box::leak(Box::new(move |call: &Call| use_default(call, name)));
        functions.wrap_when(&name.to_string_lossy(), is_watching, around);
    }
}

fn open(call: &Call) -> Result<(), Bailout> {
    call.proceed()?;
    // SAFETY: each read follows the check of its type. A `Directory` has its handle in second place.
    unsafe {
        let handle = match call.result().object() {
            Some(object) => &*(&raw const (*object).properties_table)
                .cast::<ffi::zval>()
                .add(1),
            None => &*call.result,
        };
        if kind(handle) == ffi::IS_RESOURCE {
            LAST_OPENED.set((*handle.value.res).handle as _);
        }
    }
    Ok(())
}

fn use_default(outer: &Call, name: &CStr) -> Result<(), Bailout> {
    if outer.argument(0).is_some_and(|handle| !handle.is_null()) {
        return outer.proceed();
    }
    // SAFETY: the engine calls this on its thread, that list holds resources, and the closure owns
    // nothing.
    unsafe {
        catch_bailout(|| {
            let resources = &raw const global!(executor_globals.regular_list);
            match ffi::zend_hash_index_find(resources, LAST_OPENED.get()).as_ref() {
                Some(&handle) if !(*handle.value.res).ptr.is_null() => {
                    *outer.result = call(name, &[handle]);
                }
                _ => ffi::zend_type_error(c"No resource supplied".as_ptr()),
            }
        })
    }
}
