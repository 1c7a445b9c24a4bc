//! Which of the engine's globals belong to one request, and which to one call stack.

use std::mem::offset_of;

use super::table::*;
use crate::ffi;

/// Where a field starts, and its size. It is plain data, and all zero when blank.
pub(crate) type Region = (*mut u8, usize);

pub(crate) fn region<T>(field: *mut T) -> Region {
    (field.cast(), size_of::<T>())
}

pub(crate) fn of_request() -> Vec<Region> {
    let mut regions = vec![region(&raw mut ffi::output_globals)];
    macro_rules! add {
        ($globals:expr => $($(#[$condition:meta])? $($field:ident).+)+) => {
            if let Some(globals) = $globals {
                // SAFETY: only addresses are taken, inside globals that live for ever.
                regions.extend(unsafe { [$($(#[$condition])? region(&raw mut (*globals).$($field).+)),+] });
            }
        };
    }
    add!(Some(&raw mut ffi::sapi_globals) =>
        server_context request_info sapi_headers read_post_bytes post_read headers_sent
        rfc1867_uploaded_files sapi_started global_request_time
        #[cfg(not(php86))] callback_func
        #[cfg(not(php86))] fci_cache
        #[cfg(php86)] send_header_fcc);
    add!(Some(&raw mut ffi::core_globals) =>
        http_globals connection_status header_is_being_sent during_request_startup
        last_error_type last_error_lineno last_error_message last_error_file);
    add!(Some(&raw mut ffi::executor_globals) =>
        exit_status user_error_handler_error_reporting user_error_handler user_exception_handler
        user_error_handlers_error_reporting user_error_handlers user_exception_handlers
        #[cfg(php85)] last_fatal_error_backtrace);
    add!(Some(&raw mut ffi::basic_globals) =>
        user_shutdown_function_names strtok_string strtok_last strtok_len
        #[cfg(php84)] last_http_headers);
    #[cfg(php86)]
    add!(Some(&raw mut ffi::file_globals) =>
        stream_error_state.stored_errors stream_error_state.stored_count);
    add!(Some(&raw mut ffi::json_globals) =>
        #[cfg(not(php86))] error_code
        #[cfg(php86)] error_details);
    add!(Some(&raw mut ffi::pcre_globals) => error_code);
    add!(DATE.find() => last_errors);
    add!(FILTER.find() => post_array get_array cookie_array env_array server_array);
    add!(INTL.find() => current_collator compare_func error);
    add!(MBSTRING.find() =>
        http_input_identify http_input_identify_get http_input_identify_post
        http_input_identify_cookie http_input_identify_string illegalchars
        #[cfg(has = "outconv")] outconv
        #[cfg(not(has = "outconv"))] outconv_enabled
        #[cfg(not(has = "outconv"))] outconv_state);
    add!(MYSQLI.find() => error_no error_msg);
    add!(SESSION.find() =>
        id mod_ default_mod mod_data session_status mod_user_names mod_user_implemented
        mod_user_is_open serializer http_session_vars send_cookie define_sid
        rfc1867_progress in_save_handler set_handler session_vars
        #[cfg(has = "session_started_filename")] session_started_filename
        #[cfg(has = "session_started_filename")] session_started_lineno
        #[cfg(not(php86))] mod_user_class_name
        #[cfg(php86)] mod_user_uses_object_methods_as_handlers);
    add!(ZLIB.find() => output_compression ob_gzhandler handler_registered compression_coding);
    regions.extend(super::openssl_errors().map(region));
    let numbers = [&PCNTL_ERROR, &POSIX_ERROR, &SOCKETS_ERROR];
    regions.extend(numbers.iter().filter_map(|it| it.find()).map(region));
    let own_len = offset_of!(ffi::url_adapt_state_ex_t, tags);
    regions.extend(url_rewriters().map(|state| (state.cast(), own_len)));
    regions
}

pub(crate) fn url_rewriters() -> [*mut ffi::url_adapt_state_ex_t; 2] {
    // SAFETY: only addresses are taken.
    unsafe {
        [
            &raw mut ffi::basic_globals.url_adapt_session_ex,
            &raw mut ffi::basic_globals.url_adapt_output_ex,
        ]
    }
}

/// Runs `switch` with those fields of a call stack set aside that PHP's own switch leaves in place.
/// The other side finds them blank.
///
/// # Safety
/// This must be the engine's thread.
#[inline(always)]
pub(crate) unsafe fn without_those_of_stack(switch: impl FnOnce()) {
    macro_rules! set_aside {
        ($($(#[$condition:meta])? $($path:ident).+)+) => {
            // SAFETY: plain accesses on the engine's thread.
            $($(#[$condition])? let _restore = unsafe { Aside::new(&raw mut ffi::$($path).+) };)+
        };
    }
    set_aside! {
        executor_globals.exception
        #[cfg(not(php86))] executor_globals.prev_exception
        executor_globals.opline_before_exception
        executor_globals.error_handling
        executor_globals.exception_class
        executor_globals.fake_scope
        core_globals.in_error_log
        core_globals.in_user_include
        basic_globals.serialize_lock
        basic_globals.serialize
        basic_globals.unserialize
        basic_globals.user_compare_fci
        basic_globals.user_compare_fci_cache
        file_globals.user_stream_current_filename
        #[cfg(php86)] file_globals.stream_error_state.current_operation
        #[cfg(php86)] file_globals.stream_error_state.operation_depth
        #[cfg(php86)] file_globals.stream_error_state.operation_floor
        #[cfg(php86)] file_globals.stream_error_state.refused_operations
        #[cfg(php86)] file_globals.stream_error_state.operation_pool
        #[cfg(php86)] file_globals.stream_error_state.overflow_operations
        #[cfg(php86)] file_globals.stream_error_state.overflow_capacity
    }
    switch();
}

/// A field's value, which goes back when this is dropped.
struct Aside<T: Copy>(*mut T, T);

impl<T: Copy> Aside<T> {
    /// # Safety
    /// The field must stay valid, and zero be a value of it.
    unsafe fn new(field: *mut T) -> Self {
        // SAFETY: as the caller guarantees.
        Self(field, unsafe { field.replace(std::mem::zeroed()) })
    }
}

impl<T: Copy> Drop for Aside<T> {
    fn drop(&mut self) {
        // SAFETY: `new` requires a field that stays valid.
        unsafe { self.0.write(self.1) }
    }
}
