//! The directory that `readdir()` and its kin use when given none. PHP hides it, so they are told
//! which one the running request has opened last.

use std::cell::Cell;
use std::ffi::CStr;
use std::ptr::null_mut;

use super::{call, is_watching, share};
use crate::engine::catch_bailout;
use crate::wrap::{WrappedCall, Wrapping};
use crate::{Bailout, ffi};

thread_local! {
    /// The running request's, with a reference, or null. It moves with the request's streams.
    pub(super) static DEFAULT: Cell<*mut ffi::zend_resource> = const { Cell::new(null_mut()) };
    /// The last that any request has opened. PHP holds that one, unless it is closed.
    static NEWEST: Cell<*mut ffi::zend_resource> = const { Cell::new(null_mut()) };
}

pub(super) fn watch(functions: &Wrapping) {
    for name in ["opendir", "dir"] {
        functions.wrap_when(name, is_watching, open);
    }
    for name in [c"readdir", c"rewinddir", c"closedir"] {
        let around = move |call: &WrappedCall| use_default(call, name);
        functions.wrap_when(&name.to_string_lossy(), is_watching, around);
    }
}

fn open(call: &WrappedCall) -> Result<(), Bailout> {
    call.proceed()?;
    // SAFETY: each read follows the check of its type. A `Directory` has its handle in second place.
    unsafe {
        let handle = match call.result().object() {
            Some(object) => &*(&raw const (*object).properties_table)
                .cast::<ffi::zval>()
                .add(1),
            None => &*call.result,
        };
        if handle.kind() != ffi::IS_RESOURCE {
            return Ok(());
        }
        NEWEST.set(handle.value.res);
        catch_bailout(|| replace_default(share(*handle).value.res))
    }
}

/// Takes over a reference to `new`, which may be null.
///
/// # Safety
/// This must be the engine's thread. It may run a stream wrapper's code, and bail out.
pub(super) unsafe fn replace_default(new: *mut ffi::zend_resource) {
    let old = DEFAULT.replace(new);
    // SAFETY: as the caller guarantees. Our reference has kept it alive.
    unsafe {
        if !old.is_null() {
            // PHP would close it at the next `opendir()`, in whichever request.
            if old == NEWEST.get() && (*old).gc.refcount == 2 {
                ffi::zend_list_close(old);
            }
            ffi::zend_list_delete(old);
        }
    }
}

fn use_default(outer: &WrappedCall, name: &CStr) -> Result<(), Bailout> {
    if outer.argument(0).is_some_and(|handle| !handle.is_null()) {
        return outer.proceed();
    }
    // SAFETY: the engine calls this on its thread, and the closure owns nothing.
    unsafe {
        catch_bailout(|| match DEFAULT.get() {
            resource if resource.is_null() || (*resource).ptr.is_null() => {
                ffi::zend_type_error(c"No resource supplied".as_ptr());
            }
            resource => {
                let mut handle = ffi::zval::default();
                (handle.value.res, handle.u1.type_info) = (resource, ffi::IS_RESOURCE_EX);
                *outer.result = call(name, &[handle]);
            }
        })
    }
}
