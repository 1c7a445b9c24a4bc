//! libxml's errors, which quote the document. They cannot be moved, so a park loses them too.

use super::{Part, call};

#[derive(Default)]
pub(super) struct XmlErrors;

impl Part for XmlErrors {
    unsafe fn reset() {
        // SAFETY: the caller keeps the rule of `Part`.
        unsafe { call(c"libxml_clear_errors", &[]) };
    }
}
