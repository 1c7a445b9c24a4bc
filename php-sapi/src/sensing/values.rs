//! Reads the engine's values and functions. Each pointer must be valid, on the engine's thread.

use crate::ffi::ObjectPtr;
use crate::{ffi, table};

/// Looks through a reference, and through a pointer to a variable.
pub(super) unsafe fn resolved(mut value: *mut ffi::zval) -> *mut ffi::zval {
    // SAFETY: the type says which member is valid.
    unsafe {
        if kind(value) == ffi::IS_INDIRECT {
            value = (*value).value.zv;
        }
        if kind(value) == ffi::IS_REFERENCE {
            value = &raw mut (*(*value).value.ref_).val;
        }
    }
    value
}

/// A null pointer, which stands for an unused operand, is undefined.
pub(super) unsafe fn kind(value: *const ffi::zval) -> u32 {
    // SAFETY: any other pointer is valid.
    unsafe { value.as_ref() }.map_or(ffi::IS_UNDEF, ffi::zval::kind)
}

pub(super) unsafe fn array(value: *mut ffi::zval) -> Option<*mut ffi::HashTable> {
    // SAFETY: the type says which member is valid.
    unsafe {
        let value = resolved(value);
        (kind(value) == ffi::IS_ARRAY).then(|| (*value).value.arr)
    }
}

pub(super) unsafe fn object(value: *mut ffi::zval) -> Option<ObjectPtr> {
    // SAFETY: the type says which member is valid.
    unsafe {
        let value = resolved(value);
        (kind(value) == ffi::IS_OBJECT).then(|| (*value).value.obj)
    }
}

pub(super) unsafe fn text<'a>(value: *mut ffi::zval) -> Option<&'a [u8]> {
    // SAFETY: the type says which member is valid.
    unsafe {
        let value = resolved(value);
        (kind(value) == ffi::IS_STRING).then(|| table::bytes((*value).value.str_))
    }
}

pub(super) unsafe fn is_builtin(function: *const ffi::zend_function) -> bool {
    // SAFETY: all kinds of function have this field.
    unsafe { u32::from((*function).type_) == ffi::ZEND_INTERNAL_FUNCTION }
}

/// `Class::method` or `function`, and empty for code that has no name.
pub(super) unsafe fn function_name(function: *const ffi::zend_function) -> String {
    // SAFETY: all kinds of function have these fields.
    let name = unsafe {
        let common = &(*function).common;
        let name = Some(common.function_name).filter(|name| !name.is_null());
        match (name, common.scope.as_ref()) {
            (None, _) => Vec::new(),
            (Some(name), None) => table::bytes(name).to_vec(),
            (Some(name), Some(class)) => {
                [table::shown(class.name), b"::", table::bytes(name)].concat()
            }
        }
    };
    String::from_utf8_lossy(&name).into_owned()
}
