//! The globals of extensions that install no header, or none that has them.

use std::ffi::{c_char, c_int, c_uint, c_void};

use crate::ffi;

#[repr(C)]
pub(crate) struct IntlGlobals {
    pub(crate) current_collator: *mut c_void,
    default_locale: *mut c_void,
    pub(crate) compare_func: *mut c_void,
    grapheme_iterator: *mut c_void,
    pub(crate) error_code: [c_int; 2],
    pub(crate) error_message: *mut c_void,
    error_level: ffi::zend_long,
    use_exceptions: bool,
}

#[repr(C)]
pub(crate) struct PcntlGlobals {
    signal_table: ffi::HashTable,
    processing_signal_queue: c_int,
    signal_queue: [*mut c_void; 3],
    pub(crate) last_error: c_int,
    signal_flags: [bool; 2],
    signal_count: c_uint,
}

/// The start of the globals of posix, and of sockets.
#[repr(C)]
pub(crate) struct ErrnoGlobals {
    pub(crate) last_error: c_int,
}

/// Their start.
#[repr(C)]
pub(crate) struct OpensslGlobals {
    pub(crate) errors: *mut c_void,
    /// A copy, which the extension goes back to after a failed attempt to read a key.
    #[cfg(php83)]
    pub(crate) errors_mark: *mut c_void,
}

#[repr(C)]
pub(crate) struct ZlibGlobals {
    pub(crate) output_compression: ffi::zend_long,
    output_compression_level: ffi::zend_long,
    output_handler: *mut c_char,
    pub(crate) ob_gzhandler: *mut c_void,
    output_compression_default: ffi::zend_long,
    pub(crate) handler_registered: bool,
    pub(crate) compression_coding: c_int,
}

#[repr(C)]
pub(crate) struct PgsqlGlobals {
    counts_and_limits: [ffi::zend_long; 4],
    pub(crate) allow_persistent: bool,
    ignore_notices: c_int,
    auto_reset_persistent: ffi::zend_long,
    log_notices: c_int,
    pub(crate) default_link: *mut ffi::zend_object,
    #[cfg(php84)]
    regexes: [*mut ffi::zend_string; 11],
    pub(crate) tables: [ffi::HashTable; 3],
}
