//! The structures of extensions that install no header, or none that has them.

use std::ffi::{c_char, c_int, c_void};

use crate::ffi;

/// Their start.
#[repr(C)]
pub(crate) struct IntlGlobals {
    /// That of the running sort, and from 8.6 on where its error goes.
    pub(crate) current_collator: [*mut c_void; if cfg!(php86) { 2 } else { 1 }],
    pub(super) default_locale: *mut c_void,
    pub(crate) compare_func: *mut c_void,
    grapheme_iterator: *mut c_void,
    pub(crate) error: IntlError,
    pub(super) error_level: ffi::zend_long,
}

#[cfg(not(php85))]
#[repr(C)]
pub(crate) struct IntlError {
    pub(super) code: c_int,
    owns_message: c_int,
    pub(crate) message: *mut c_void,
}

#[cfg(php85)]
#[repr(C)]
pub(crate) struct IntlError {
    pub(crate) message: *mut c_void,
    pub(super) code: c_int,
}

#[repr(C)]
pub(crate) struct ZlibGlobals {
    pub(crate) output_compression: ffi::zend_long,
    output_compression_level: ffi::zend_long,
    output_handler: *mut c_char,
    pub(crate) ob_gzhandler: *mut c_void,
    pub(super) output_compression_default: ffi::zend_long,
    pub(crate) handler_registered: bool,
    pub(crate) compression_coding: c_int,
}

/// Their start.
#[repr(C)]
pub(crate) struct PgsqlGlobals {
    counts_and_limits: [ffi::zend_long; 4],
    #[cfg(not(php85))]
    flags: [c_int; 2],
    pub(super) auto_reset_persistent: ffi::zend_long,
    #[cfg(not(php85))]
    log_notices: c_int,
    pub(crate) default_link: *mut ffi::zend_object,
}

/// What an object of a built-in class keeps before its `zend_object`.
///
/// # Safety
/// `object` must be alive.
pub(crate) unsafe fn native_part<T>(object: *mut ffi::zend_object) -> *mut T {
    // SAFETY: as the caller guarantees. The engine frees objects by this offset.
    #[allow(clippy::unnecessary_cast)]
    unsafe {
        object
            .byte_sub((*(*object).handlers).offset as usize)
            .cast()
    }
}

#[repr(C)]
pub(crate) struct PhpSocket {
    pub(crate) descriptor: c_int,
    family: c_int,
    pub(crate) error: c_int,
    pub(crate) blocking: c_int,
    pub(crate) stream: ffi::zval,
}

/// The start of the structures below, and of the `driver_data` of PDO's drivers for MySQL,
/// PostgreSQL and SQLite. It is null once the connection is closed.
#[repr(C)]
pub(crate) struct Connected {
    /// The client library's own.
    pub(crate) connection: *mut c_void,
}

/// # Safety
/// `object` must be alive, and its native part one of those below.
pub(crate) unsafe fn connection_of(object: *mut ffi::zend_object) -> *mut c_void {
    // SAFETY: as the caller guarantees.
    unsafe {
        match native_part::<Connected>(object) {
            // `disable_classes` leaves a class with plain objects.
            none if none.cast() == object => std::ptr::null_mut(),
            native => (*native).connection,
        }
    }
}

#[repr(C)]
pub(super) struct PgsqlConnection {
    start: Connected,
    key: *mut ffi::zend_string,
    notices: *mut ffi::HashTable,
    is_persistent: bool,
}

#[repr(C)]
pub(super) struct PgsqlResult {
    start: Connected,
    result: *mut c_void,
    row: c_int,
}

#[repr(C)]
pub(super) struct PgsqlLob {
    start: Connected,
    descriptor: c_int,
}

#[repr(C)]
pub(super) struct Memcached {
    start: Connected,
    is_pristine: bool,
    result_code: c_int,
    error_number: c_int,
}

/// Its connection is a [`RedisSocket`].
#[repr(C)]
pub(super) struct Redis(Connected);

/// Its start.
#[repr(C)]
pub(crate) struct RedisSocket {
    pub(crate) stream: *mut ffi::php_stream,
}
