//! libxml's errors, which quote the document. They cannot be moved, so a park loses them too.

use std::ptr::null_mut;

use super::Part;
use crate::ffi;

#[derive(Default)]
pub(super) struct XmlErrors;

impl Part for XmlErrors {
    unsafe fn take(&mut self) {
        // SAFETY: the caller keeps the rule of `Part`.
        unsafe { Self::reset() }
    }

    unsafe fn put(&mut self) {}

    unsafe fn reset() {
        let mut nothing = ffi::zval::default();
        // SAFETY: the caller keeps the rule of `Part`.
        unsafe { ffi::ox_call_builtin(c"libxml_clear_errors".as_ptr(), null_mut(), &mut nothing) }
    }
}
