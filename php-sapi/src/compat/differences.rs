//! What Rust reads in one way or another, by version. `versions.h` has the rest.

use std::ffi::c_void;

use super::{MBSTRING, OPENSSL};
use crate::ffi::{self, CodePtr};

/// For a flag that is an integer in some versions, and a `bool` in others.
pub(crate) fn is_set(flag: impl Into<i64>) -> bool {
    flag.into() != 0
}

/// # Safety
/// `class` must be written in PHP, and stay unchanged during the iteration.
#[allow(unused_variables)]
pub(crate) unsafe fn property_hooks(
    class: *mut ffi::zend_class_entry,
) -> impl Iterator<Item = CodePtr> {
    #[cfg(php84)]
    // SAFETY: as the caller guarantees.
    return unsafe {
        crate::table::pointers::<ffi::zend_property_info>(&raw const (*class).properties_info)
            .filter_map(|property| (*property).hooks.cast::<[CodePtr; 2]>().as_ref())
            .flat_map(|hooks| *hooks)
            .filter(|hook| !hook.is_null())
    };
    #[cfg(not(php84))]
    std::iter::empty()
}

/// Keeps the compiler from calling a frameless variant in place of the function's handler.
#[allow(unused_variables)]
pub(crate) fn require_frame(function: &mut ffi::zend_internal_function) {
    #[cfg(php84)]
    (function.frameless_function_infos = std::ptr::null());
}

/// Whether `ini_set()` has put resolved paths of its own in `open_basedir`, which the ini entry's
/// value does not show. `None` where it never does.
pub(crate) fn has_resolved_basedir() -> Option<*mut bool> {
    #[cfg(has = "open_basedir_modified")]
    // SAFETY: only the address is taken.
    return Some(unsafe { &raw mut ffi::core_globals.open_basedir_modified });
    #[cfg(not(has = "open_basedir_modified"))]
    None
}

/// The list of messages that wait for the next warning about their stream wrapper.
pub(crate) fn wrapper_errors() -> *mut *mut ffi::HashTable {
    // SAFETY: only the address is taken.
    unsafe {
        #[cfg(php86)]
        return &raw mut ffi::file_globals.wrapper_logged_errors;
        #[cfg(not(php86))]
        return &raw mut ffi::file_globals.wrapper_errors;
    }
}

/// The converter that `mb_output_handler()` has allocated, where it needs one.
#[allow(unused_variables)]
pub(crate) fn mbstring_converter() -> Option<*mut *mut c_void> {
    let globals = MBSTRING.find()?;
    #[cfg(has = "outconv")]
    // SAFETY: only the address is taken.
    return Some(unsafe { &raw mut (*globals).outconv }.cast());
    #[cfg(not(has = "outconv"))]
    None
}

/// OpenSSL's queue of errors. Where there is room for it, a copy follows, which the extension goes
/// back to after a failed attempt to read a key.
pub(crate) fn openssl_errors() -> impl Iterator<Item = *mut *mut c_void> {
    let room = (OPENSSL.extension()).map_or(0, |it| it.0.globals_size / size_of::<usize>());
    let first = OPENSSL.find();
    (0..room.min(2)).filter_map(move |index| Some(first?.wrapping_add(index)))
}

/// The state of the draw that decides when old sessions are removed, unless `lcg_value`'s serves.
#[allow(unused_variables)]
pub(crate) fn session_generator(session: *mut ffi::php_ps_globals) -> Option<*mut [u8]> {
    #[cfg(has = "random_state")]
    return Some(std::ptr::slice_from_raw_parts_mut(
        (session.wrapping_byte_add(std::mem::offset_of!(ffi::php_ps_globals, random_state))).cast(),
        size_of::<ffi::php_random_status_state_pcgoneseq128xslrr64>(),
    ));
    #[cfg(not(has = "random_state"))]
    None
}

/// What the session extension notes about a script's save handler, beside its callbacks.
#[derive(Clone, Copy)]
pub(crate) struct HandlerKind(#[cfg(not(php86))] *mut ffi::zend_string, #[cfg(php86)] bool);

/// Each of these must run on the engine's thread, with the extension's globals.
impl HandlerKind {
    pub(crate) unsafe fn copy_from(session: *mut ffi::php_ps_globals) -> Self {
        // SAFETY: as the caller guarantees.
        unsafe {
            #[cfg(not(php86))]
            return Self(ffi::ox_copy_string((*session).mod_user_class_name));
            #[cfg(php86)]
            return Self((*session).mod_user_uses_object_methods_as_handlers);
        }
    }

    pub(crate) unsafe fn copy_to(self, session: *mut ffi::php_ps_globals) {
        // SAFETY: as the caller guarantees.
        unsafe {
            #[cfg(not(php86))]
            ((*session).mod_user_class_name = ffi::ox_copy_string(self.0));
            #[cfg(php86)]
            ((*session).mod_user_uses_object_methods_as_handlers = self.0);
        }
    }

    pub(crate) unsafe fn release(self) {
        #[cfg(not(php86))]
        // SAFETY: it holds a reference, or null.
        unsafe {
            ffi::ox_release_string(self.0)
        }
    }
}
