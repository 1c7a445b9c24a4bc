//! What extensions remember of their last failure, which may quote a user's input. It is among the
//! fields, and this finds it and frees it, as it does mbstring's output converter.

use std::ffi::c_void;

use super::call_with_texts;
use crate::compat::{self, Module};

type Free = unsafe fn(Module, *mut c_void);

/// The field that points to an error, and what frees that.
type Owner = (*mut *mut c_void, Free, Module);

fn owners() -> Vec<Owner> {
    let mut owners: Vec<Owner> = Vec::new();
    let mut add = |extension: Option<Module>, field: Option<*mut *mut c_void>, free| {
        if let (Some(field), Some(extension)) = (field, extension) {
            owners.push((field, free, extension));
        }
    };
    macro_rules! add {
        ($globals:expr => $($field:ident).+, $free:expr) => {
            // SAFETY: only an address is taken, inside globals that live for ever.
            let field = $globals.find().map(|it| unsafe { &raw mut (*it).$($field).+ }.cast());
            add($globals.extension(), field, $free);
        };
    }
    add!(compat::DATE => last_errors, parse_good_date as Free);
    add!(compat::INTL => error.message, end_request);
    add!(compat::MYSQLI => error_msg, end_request);
    let mbstring = compat::MBSTRING.extension();
    add(mbstring, compat::mbstring_converter(), end_output);
    for errors in compat::openssl_errors() {
        add(compat::OPENSSL.extension(), Some(errors), free);
    }
    owners
}

/// The extension exports no other way.
unsafe fn parse_good_date(_: Module, _: *mut c_void) {
    // SAFETY: `release` keeps the rule of `Part`.
    unsafe { call_with_texts(c"date_create", &["@0"]) }
}

unsafe fn end_output(_: Module, _: *mut c_void) {
    const PHP_OUTPUT_HANDLER_END: &str = "8";
    // SAFETY: as above.
    unsafe { call_with_texts(c"mb_output_handler", &["", PHP_OUTPUT_HANDLER_END]) }
}

unsafe fn end_request(extension: Module, _: *mut c_void) {
    // SAFETY: as above. These hooks free nothing else that another request could miss.
    unsafe { extension.end_request() }
}

unsafe fn free(_: Module, errors: *mut c_void) {
    // SAFETY: it is one block from `calloc`, with one owner.
    unsafe { libc::free(errors) }
}

/// # Safety
/// As for [`super::Part::reset`]. The fields must be made blank next.
pub(super) unsafe fn release() {
    thread_local! {
        static OWNERS: &'static [Owner] = owners().leak();
    }
    for &(field, free, extension) in OWNERS.with(|all| *all) {
        // SAFETY: as the caller guarantees.
        unsafe {
            if !(*field).is_null() {
                free(extension, *field);
            }
        }
    }
}
