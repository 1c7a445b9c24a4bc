//! Calls and values for code that a bailout may cut short, so none of them needs dropping.

use std::ffi::CStr;

use crate::ffi;

/// Calls a built-in function. The result is null if there is none of this name.
///
/// # Safety
/// The arguments must be valid, and this the engine's thread. It may bail out.
pub(super) unsafe fn call(function: &CStr, arguments: &[ffi::zval]) -> ffi::zval {
    let (mut result, count) = (ffi::zval::default(), arguments.len() as u32);
    // SAFETY: as the caller guarantees.
    unsafe { ffi::ox_call_builtin(function.as_ptr(), arguments.as_ptr(), count, &mut result) };
    result
}

/// As `call`, with up to two strings, and no result.
pub(super) unsafe fn call_with_texts(function: &CStr, texts: &[impl AsRef<[u8]>]) {
    let mut arguments = [ffi::zval::default(); 2];
    // SAFETY: as the caller guarantees.
    unsafe {
        for (argument, text) in arguments.iter_mut().zip(texts.iter().map(AsRef::as_ref)) {
            ffi::ox_string(argument, text.as_ptr().cast(), text.len());
        }
        release(&mut call(function, &arguments[..texts.len()]));
        arguments.iter_mut().for_each(|argument| release(argument));
    }
}

pub(super) fn integer(number: i64) -> ffi::zval {
    let mut value = ffi::zval::default();
    (value.value.lval, value.u1.type_info) = (number, ffi::IS_LONG);
    value
}

/// Another reference to the same value.
///
/// # Safety
/// `value` must be valid, and this the engine's thread.
pub(super) unsafe fn share(mut value: ffi::zval) -> ffi::zval {
    // SAFETY: as the caller guarantees.
    unsafe { ffi::ox_add_ref(&mut value) };
    value
}

/// Leaves `slot` undefined before any destructor runs.
///
/// # Safety
/// `slot` must be valid, and this the engine's thread. It may bail out.
pub(crate) unsafe fn release(slot: *mut ffi::zval) {
    // SAFETY: as the caller guarantees.
    unsafe { ffi::zval_ptr_dtor(&mut slot.replace(Default::default())) }
}
