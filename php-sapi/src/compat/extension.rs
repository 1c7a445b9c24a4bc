//! A loaded extension and its request hooks.

use std::ffi::CStr;

use crate::engine::host;
use crate::{ffi, table};

/// It may be built in or shared.
#[derive(Clone, Copy)]
pub(crate) struct Module(pub(crate) &'static ffi::zend_module_entry);

impl Module {
    pub(crate) fn find(name: &str) -> Option<Self> {
        host();
        // SAFETY: `host` checked the thread. Extensions are never unloaded.
        unsafe { table::find(&raw const ffi::module_registry, name).map(|entry| Self(&*entry)) }
    }

    pub(super) fn version(self) -> String {
        let text = self.0.version;
        // SAFETY: it is a C string.
        let version = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) });
        version.unwrap_or_default().to_string_lossy().into()
    }

    /// That of one of its functions, whatever `disable_functions` says.
    pub(super) fn handler(self, function: &CStr) -> ffi::zif_handler {
        let mut entry = self.0.functions;
        // SAFETY: the list is null, or ends in an entry without a name.
        unsafe {
            while let Some(it) = entry.as_ref().filter(|it| !it.fname.is_null()) {
                if CStr::from_ptr(it.fname) == function {
                    return it.handler;
                }
                entry = entry.add(1);
            }
        }
        None
    }

    /// A symbol of a library that the extension uses, or null.
    pub(crate) fn symbol(self, name: &CStr) -> *mut std::ffi::c_void {
        // SAFETY: a built-in extension has a null handle, which stands for the whole process.
        unsafe { libc::dlsym(self.0.handle, name.as_ptr()) }
    }

    pub(crate) fn depends_on(self, other: &CStr) -> bool {
        let mut entry = self.0.deps;
        // SAFETY: as in `handler`.
        unsafe {
            while let Some(it) = entry.as_ref().filter(|it| !it.name.is_null()) {
                if CStr::from_ptr(it.name) == other {
                    return true;
                }
                entry = entry.add(1);
            }
        }
        false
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
