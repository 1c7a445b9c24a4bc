//! Globals that are moved byte for byte, and are all zero when blank.

use std::cell::OnceCell;
use std::mem::offset_of;

use super::{Part, last_errors};
use crate::engine::global;
use crate::request::CURRENT;
use crate::{compat, ffi, table};

type Region = (*mut u8, usize);

fn region<T>(field: *mut T) -> Region {
    (field.cast(), size_of::<T>())
}

fn list() -> Vec<Region> {
    let mut regions = vec![
        region(&raw mut ffi::output_globals),
        region(CURRENT.with(std::cell::Cell::as_ptr)),
    ];
    macro_rules! add {
        ($globals:expr => $($field:ident)+) => {
            if let Some(globals) = $globals {
                // SAFETY: only addresses are taken, inside globals that live for ever.
                regions.extend(unsafe { [$(region(&raw mut (*globals).$field)),+] });
            }
        };
    }
    add!(Some(&raw mut ffi::sapi_globals) =>
        server_context request_info sapi_headers read_post_bytes post_read headers_sent
        rfc1867_uploaded_files sapi_started global_request_time callback_func fci_cache);
    add!(Some(&raw mut ffi::core_globals) =>
        http_globals connection_status header_is_being_sent during_request_startup
        last_error_type last_error_lineno last_error_message last_error_file);
    add!(Some(&raw mut ffi::executor_globals) =>
        exit_status user_error_handler_error_reporting user_error_handler user_exception_handler
        user_error_handlers_error_reporting user_error_handlers user_exception_handlers);
    add!(Some(&raw mut ffi::basic_globals) =>
        user_shutdown_function_names strtok_string strtok_last strtok_len);
    add!(Some(&raw mut ffi::json_globals) => error_code);
    add!(Some(&raw mut ffi::pcre_globals) => error_code);
    add!(compat::DATE.find() => last_errors);
    add!(compat::MYSQLI.find() => error_no error_msg);
    add!(compat::INTL.find() => current_collator compare_func error_code error_message);
    add!(compat::PCNTL.find() => last_error);
    add!(compat::MBSTRING.find() =>
        http_input_identify http_input_identify_get http_input_identify_post
        http_input_identify_cookie http_input_identify_string illegalchars);
    #[cfg(not(php83))]
    add!(compat::MBSTRING.find() => outconv);
    #[cfg(php83)]
    add!(compat::MBSTRING.find() => outconv_enabled outconv_state);
    add!(compat::OPENSSL.find() => errors);
    #[cfg(php83)]
    add!(compat::OPENSSL.find() => errors_mark);
    for globals in [compat::POSIX, compat::SOCKETS] {
        add!(globals.find() => last_error);
    }
    add!(filter_globals() =>
        post_array get_array cookie_array env_array server_array);
    add!(compat::ZLIB.find() =>
        output_compression ob_gzhandler handler_registered compression_coding);
    add!(super::session::globals() =>
        id mod_ default_mod mod_data session_status mod_user_names mod_user_implemented
        mod_user_is_open mod_user_class_name serializer http_session_vars send_cookie define_sid
        rfc1867_progress in_save_handler set_handler session_vars);
    #[cfg(php83)]
    add!(super::session::globals() => session_started_filename session_started_lineno);
    #[cfg(php84)]
    add!(Some(&raw mut ffi::basic_globals) => last_http_headers);
    let own_len = offset_of!(ffi::url_adapt_state_ex_t, tags);
    regions.extend(url_rewriters().map(|state| (state.cast(), own_len)));

    regions.sort();
    regions.dedup_by(|next, previous| {
        let adjacent = previous.0.wrapping_add(previous.1) == next.0;
        previous.1 += if adjacent { next.1 } else { 0 };
        adjacent
    });
    regions
}

/// That extension does not register its globals, but one of its settings points to them.
fn filter_globals() -> Option<*mut ffi::zend_filter_globals> {
    // SAFETY: this runs on the engine's thread, and that table holds such entries.
    unsafe {
        let settings = global!(executor_globals.ini_directives);
        table::find::<ffi::zend_ini_entry>(settings, "filter.default")
            .map(|entry| (*entry).mh_arg2.cast())
    }
}

fn url_rewriters() -> [*mut ffi::url_adapt_state_ex_t; 2] {
    // SAFETY: only addresses are taken.
    unsafe {
        [
            &raw mut ffi::basic_globals.url_adapt_session_ex,
            &raw mut ffi::basic_globals.url_adapt_output_ex,
        ]
    }
}

fn with_regions(action: impl FnOnce(&[Region])) {
    thread_local! {
        static REGIONS: OnceCell<Vec<Region>> = const { OnceCell::new() };
    }
    REGIONS.with(|regions| action(regions.get_or_init(list)));
}

#[derive(Default)]
pub(super) struct Fields(Vec<std::mem::MaybeUninit<u8>>);

impl Fields {
    unsafe fn blank() {
        // SAFETY: each region is a field of plain data, for which zero is valid.
        with_regions(|regions| unsafe {
            for &(start, len) in regions {
                // Most are a word or two, for which a call of `memset` is the larger cost.
                match len {
                    4 => start.cast::<u32>().write_unaligned(0),
                    8 => start.cast::<u64>().write_unaligned(0),
                    16 => start.cast::<u128>().write_unaligned(0),
                    _ => start.write_bytes(0, len),
                }
            }
        });
    }
}

impl Part for Fields {
    #[cfg(php84)]
    fn watch(functions: &crate::wrap::Wrapping) {
        // It overwrites two of the fields, and leaves the old values to the heap's end.
        // SAFETY: the engine calls this on its thread, and the closure owns nothing.
        functions.wrap("request_parse_body", &|call| unsafe {
            let body = global!(sapi_globals.request_info).request_body;
            let content_type = global!(sapi_globals.request_info).content_type_dup;
            call.proceed()?;
            crate::engine::catch_bailout(|| ffi::ox_free_replaced_input(body, content_type))
        });
    }

    unsafe fn take(&mut self) {
        // SAFETY: the regions are readable, and nothing else runs meanwhile.
        unsafe {
            with_regions(|regions| {
                self.0.reserve(regions.iter().map(|region| region.1).sum());
                for &(start, len) in regions {
                    (self.0).extend_from_slice(std::slice::from_raw_parts(start.cast(), len));
                }
            });
            Self::blank();
        }
    }

    unsafe fn put(&mut self) {
        // Another request's cached answer would get past this one's `open_basedir` and directory.
        // SAFETY: the caller keeps the rule of `Part`.
        unsafe { ffi::php_clear_stat_cache(false, std::ptr::null(), 0) };
        let mut source = self.0.as_ptr().cast::<u8>();
        // SAFETY: `take` has stored the same regions in the same order.
        with_regions(|regions| unsafe {
            for &(start, len) in regions {
                start.copy_from_nonoverlapping(source, len);
                source = source.add(len);
            }
        });
    }

    unsafe fn reset() {
        // SAFETY: this follows the engine's own request shutdown, for the same fields.
        unsafe {
            ffi::sapi_deactivate_module();
            ffi::sapi_deactivate_destroy();
            ffi::ox_release_string(ffi::core_globals.last_error_message);
            ffi::ox_release_string(ffi::core_globals.last_error_file);
            ffi::ox_release_string(ffi::basic_globals.strtok_string);
            #[cfg(php84)]
            super::release(&raw mut ffi::basic_globals.last_http_headers);
            for state in url_rewriters() {
                ffi::ox_free_url_rewriter(state);
            }
            last_errors::release();
            Self::blank();
        }
    }
}
