//! What extensions remember of their last failure, which may quote a user's input. It is among the
//! fields, and this finds it and frees it, as it does mbstring's output converter.

use std::cell::OnceCell;
use std::ffi::{c_int, c_uint, c_void};

use super::{Extension, call_with_texts};
use crate::ffi;

// The next four extensions install no header, or none that has their globals.

#[repr(C)]
pub(super) struct IntlGlobals {
    pub(super) current_collator: *mut c_void,
    default_locale: *mut c_void,
    pub(super) compare_func: *mut c_void,
    grapheme_iterator: *mut c_void,
    pub(super) error_code: [c_int; 2],
    pub(super) error_message: *mut c_void,
    error_level: ffi::zend_long,
    use_exceptions: bool,
}

#[repr(C)]
pub(super) struct PcntlGlobals {
    signal_table: ffi::HashTable,
    processing_signal_queue: c_int,
    signal_queue: [*mut c_void; 3],
    pub(super) last_error: c_int,
    signal_flags: [bool; 2],
    signal_count: c_uint,
}

/// The start of the globals of posix, and of sockets.
#[repr(C)]
pub(super) struct ErrnoGlobals {
    pub(super) last_error: c_int,
}

/// Their start.
#[repr(C)]
pub(super) struct OpensslGlobals {
    pub(super) errors: *mut c_void,
    /// A copy, which the extension goes back to after a failed attempt to read a key.
    #[cfg(php83)]
    pub(super) errors_mark: *mut c_void,
}

/// The field that points to an error, and what frees that.
type Owner = (
    *mut *mut c_void,
    unsafe fn(Extension, *mut c_void),
    Extension,
);

fn owners() -> Vec<Owner> {
    let mut owners: Vec<Owner> = Vec::new();
    macro_rules! add {
        ($name:literal, $globals:expr => $field:ident, $free:expr) => {
            if let Some(extension) = Extension::find($name)
                && let Some(globals) = $globals(extension)
            {
                // SAFETY: only an address is taken, inside globals that live for ever.
                let field = unsafe { &raw mut (*globals).$field };
                owners.push((field.cast(), $free, extension));
            }
        };
    }
    add!("date", Extension::globals::<ffi::zend_date_globals> => last_errors, parse_good_date);
    add!("intl", Extension::globals::<IntlGlobals> => error_message, end_request);
    #[cfg(not(php83))]
    add!("mbstring", Extension::first_globals::<ffi::zend_mbstring_globals> => outconv, end_output);
    add!("mysqli", Extension::globals::<ffi::zend_mysqli_globals> => error_msg, end_request);
    add!("openssl", Extension::first_globals::<OpensslGlobals> => errors, free);
    #[cfg(php83)]
    add!("openssl", Extension::first_globals::<OpensslGlobals> => errors_mark, free);
    owners
}

/// The extension exports no other way.
unsafe fn parse_good_date(_: Extension, _: *mut c_void) {
    // SAFETY: `release` keeps the rule of `Part`.
    unsafe { call_with_texts(c"date_create", &["@0"]) }
}

#[cfg(not(php83))]
unsafe fn end_output(_: Extension, _: *mut c_void) {
    const PHP_OUTPUT_HANDLER_END: &str = "8";
    // SAFETY: as above.
    unsafe { call_with_texts(c"mb_output_handler", &["", PHP_OUTPUT_HANDLER_END]) }
}

unsafe fn end_request(extension: Extension, _: *mut c_void) {
    // SAFETY: as above. These hooks free nothing else that another request could miss.
    unsafe { extension.end_request() }
}

unsafe fn free(_: Extension, errors: *mut c_void) {
    // SAFETY: it is one block from `calloc`, with one owner.
    unsafe { libc::free(errors) }
}

/// # Safety
/// As for [`super::Part::reset`]. The fields must be made blank next.
pub(super) unsafe fn release() {
    thread_local! {
        static OWNERS: OnceCell<&'static [Owner]> = const { OnceCell::new() };
    }
    for &(field, free, extension) in OWNERS.with(|all| *all.get_or_init(|| owners().leak())) {
        // SAFETY: as the caller guarantees.
        unsafe {
            if !(*field).is_null() {
                free(extension, *field);
            }
        }
    }
}
