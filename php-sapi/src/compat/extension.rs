//! A loaded extension and its request hooks.

use crate::engine::host;
use crate::{ffi, table};

/// It may be built in or shared.
#[derive(Clone, Copy)]
pub(crate) struct Extension(pub(crate) &'static ffi::zend_module_entry);

impl Extension {
    pub(crate) fn find(name: &str) -> Option<Self> {
        host();
        // SAFETY: `host` checked the thread. Extensions are never unloaded.
        unsafe { table::find(&raw const ffi::module_registry, name).map(|entry| Self(&*entry)) }
    }

    /// # Safety
    /// Call it under a guard, and in turn with `end_request`.
    pub(crate) unsafe fn begin_request(self) {
        // SAFETY: as the caller guarantees.
        (self.0.request_startup_func).map(|hook| unsafe { hook(1, self.0.module_number) });
    }

    /// # Safety
    /// As for `begin_request`.
    pub(crate) unsafe fn end_request(self) {
        // SAFETY: as the caller guarantees.
        (self.0.request_shutdown_func).map(|hook| unsafe { hook(1, self.0.module_number) });
    }
}
