//! What the engine and the shim call. They do so on the engine's thread only.

use std::ffi::{CStr, c_char, c_int};
use std::os::fd::IntoRawFd;
use std::ptr::null_mut;
use std::slice;

use nix::errno::Errno;

use crate::engine::{catch_bailout, global, host};
use crate::request::{CURRENT, Current, VARIABLES};
use crate::wrap::Wrapping;
use crate::{
    Failure, FatalError, Flow, Head, Interruption, LogEntry, ScriptError, Severity, ffi, state,
    time_limit, user_ini,
};

pub(crate) const HOOKS: ffi::ox_hooks = ffi::ox_hooks {
    write: Some(write),
    flush: Some(flush),
    variable: Some(variable),
    open_script: Some(open_script),
    time_limit: Some(time_limit::restart),
    fatal_error: Some(fatal_error),
    started: Some(started),
    interruption: Some(interruption),
    command_line: false,
    hide_environment: false,
};

pub(crate) fn sapi() -> ffi::sapi_module_struct {
    ffi::sapi_module_struct {
        name: c"oxphp".as_ptr().cast_mut(),
        activate: Some(activate),
        getenv: Some(getenv),
        send_headers: Some(send_headers),
        read_post: Some(read_post),
        read_cookies: Some(read_cookies),
        log_message: Some(log_message),
        ..Default::default()
    }
}

extern "C" fn activate() -> c_int {
    // SAFETY: the engine calls this on its thread, and the closure owns nothing.
    let opened = || unsafe { catch_bailout(|| crate::body_stream::open()) };
    // A fatal error here has been reported, and the script still runs under php.ini's settings.
    c_int::from(in_request() && opened().and(user_ini::apply()).is_err())
}

pub(crate) fn in_request() -> bool {
    // SAFETY: a plain read on the engine's thread.
    unsafe { !global!(sapi_globals.server_context).is_null() }
}

unsafe extern "C" fn write(data: *const c_char, len: usize) -> bool {
    // SAFETY: the engine passes `len` readable bytes.
    let data = unsafe { slice::from_raw_parts(data.cast(), len) };
    in_request() && must_end(host().write(data))
}

extern "C" fn flush() -> bool {
    in_request() && must_end(host().flush())
}

/// The flush that finds the client gone only sets `connection_aborted()`; the next one ends the
/// script. `finally` blocks and shutdown functions may then flush freely, short of an endless loop.
fn must_end(flow: Flow) -> bool {
    const ENDLESS: u32 = 64;
    if flow == Flow::Continue {
        return false;
    }
    let current = CURRENT.get();
    let unheard_flushes = current.unheard_flushes.wrapping_add(1);
    // SAFETY: plain accesses on the engine's thread.
    let ends = unsafe {
        global!(core_globals.connection_status) |= ffi::PHP_CONNECTION_ABORTED as i16;
        let in_shutdown = current.in_shutdown
            || global!(executor_globals.flags) & ffi::EG_FLAGS_IN_SHUTDOWN as u8 != 0;
        let due = (unheard_flushes == 2 && !in_shutdown) || unheard_flushes.is_multiple_of(ENDLESS);
        due && !global!(core_globals.ignore_user_abort)
    };
    CURRENT.set(Current {
        unheard_flushes,
        lost_client: current.lost_client || ends,
        ..current
    });
    ends
}

/// # Safety
/// `headers` must be the engine's own, inside a request, and stay unchanged while borrowed.
pub(crate) unsafe fn header_lines(
    headers: &ffi::sapi_headers_struct,
) -> impl Iterator<Item = &[u8]> {
    let mut element = headers.headers.head;
    // SAFETY: each element of that list holds a `sapi_header_struct` from `data` on.
    std::iter::from_fn(move || unsafe {
        let data = (!element.is_null()).then(|| &raw const (*element).data)?;
        let header = data.cast::<ffi::sapi_header_struct>().read_unaligned();
        element = (*element).next;
        Some(slice::from_raw_parts(
            header.header.cast(),
            header.header_len,
        ))
    })
}

unsafe extern "C" fn send_headers(headers: *mut ffi::sapi_headers_struct) -> c_int {
    if in_request() {
        // SAFETY: the engine passes its own headers, and the host does not call back into it.
        unsafe {
            let line = (*headers).http_status_line;
            host().head(Head {
                status: (*headers).http_response_code,
                status_line: (!line.is_null()).then(|| CStr::from_ptr(line).to_bytes()),
                lines: &mut header_lines(&*headers),
            });
        }
    }
    ffi::SAPI_HEADER_SENT_SUCCESSFULLY as c_int
}

unsafe extern "C" fn read_post(buffer: *mut c_char, len: usize) -> usize {
    // SAFETY: plain reads on the engine's thread, which passes `len` writable bytes.
    unsafe {
        // After the script, sapi_deactivate_module() would fetch the rest only to discard it.
        if !in_request() || !global!(executor_globals.active) || state::is_switching() {
            return 0;
        }
        read_body(global!(sapi_globals.read_post_bytes) as u64, buffer, len)
    }
}

pub(crate) unsafe fn read_body(offset: u64, buffer: *mut c_char, len: usize) -> usize {
    // SAFETY: the engine passes `len` writable bytes, which are zeroed before they are borrowed.
    unsafe {
        let announced = global!(sapi_globals.request_info.content_length) as u64;
        let len = len.min(announced.saturating_sub(offset) as usize);
        buffer.write_bytes(0, len);
        host().read_body(offset, slice::from_raw_parts_mut(buffer.cast(), len))
    }
}

extern "C" fn read_cookies() -> *mut c_char {
    CURRENT.get().cookies
}

unsafe extern "C" fn variable(index: usize, out: *mut ffi::ox_variable) -> bool {
    let variable = VARIABLES.with_borrow_mut(|variables| variables.get(index));
    // SAFETY: the shim passes a writable struct.
    variable.map(|found| unsafe { out.write(found) }).is_some()
}

/// As under PHP-FPM, `getenv()` also finds the request's variables. The real environment goes
/// first, so that a request cannot shadow a setting.
unsafe extern "C" fn getenv(name: *const c_char, _len: usize) -> *mut c_char {
    // SAFETY: the engine passes a C string, and `Variables` holds C strings.
    unsafe {
        if !in_request() || !libc::getenv(name).is_null() {
            return null_mut();
        }
        VARIABLES.with_borrow_mut(|variables| {
            (0..)
                .map_while(|index| variables.get(index))
                .find(|variable| libc::strcmp(variable.name, name) == 0)
                .map_or(null_mut(), |variable| variable.value)
        })
    }
}

unsafe extern "C" fn open_script(path: *const c_char, allowed: bool) -> c_int {
    // SAFETY: the shim passes a C string.
    let path = unsafe { CStr::from_ptr(path) };
    let opened = match allowed {
        true => host().open_script(path),
        false => Err(Errno::EACCES),
    };
    CURRENT.set(Current {
        open_error: opened.as_ref().err().copied(),
        ..CURRENT.get()
    });
    opened.map_or(-1, IntoRawFd::into_raw_fd)
}

extern "C" fn started() {
    // SAFETY: the engine has just registered its own reader.
    unsafe { crate::body_stream::install() };
    // SAFETY: the shim calls this once, before OPcache's own last step of start-up.
    unsafe { crate::closure::stamps::install() };
    // SAFETY: as above, and every module has started.
    unsafe { time_limit::install() };
    // SAFETY: as above.
    unsafe { crate::collector::watch() };
    host().runtime().started(&Wrapping::new());
}

extern "C" fn interruption() -> ffi::ox_interruption {
    let timed_out = |error| {
        // Xdebug's `develop` mode keeps the error itself from reaching us.
        host().failed(Failure::Timeout);
        time_limit::extend_for_shutdown();
        error
    };
    match host().runtime().take_interruption() {
        None => ffi::OX_CONTINUE,
        Some(Interruption::Timeout) => timed_out(ffi::OX_TIMEOUT),
        Some(Interruption::Overdue) => timed_out(ffi::OX_OVERDUE),
        Some(Interruption::Cancelled) => ffi::OX_CANCELLED,
        Some(Interruption::Abandoned) => ffi::OX_ABANDONED,
    }
}

fn error_kind(kind: c_int) -> (&'static str, Severity) {
    macro_rules! kinds {
        ($($severity:ident: $($name:ident)+;)+) => {
            match kind as u32 {
                $($(ffi::$name => (stringify!($name), Severity::$severity),)+)+
                _ => ("E_UNKNOWN", Severity::Notice),
            }
        };
    }
    kinds! {
        Error: E_ERROR E_PARSE E_CORE_ERROR E_COMPILE_ERROR E_USER_ERROR E_RECOVERABLE_ERROR;
        Warning: E_WARNING E_CORE_WARNING E_COMPILE_WARNING E_USER_WARNING;
        Notice: E_NOTICE E_USER_NOTICE E_DEPRECATED E_USER_DEPRECATED;
    }
}

/// Sees each fatal error before PHP displays or logs it.
unsafe extern "C" fn fatal_error(
    kind: c_int,
    failure: bool,
    file: *const c_char,
    line: u32,
    message: *const c_char,
) {
    // SAFETY: the shim passes C strings.
    let [file, message] = [file, message].map(|text| unsafe { CStr::from_ptr(text) }.to_bytes());
    let error = FatalError {
        failure,
        uncaught: kind as u32 & ffi::E_DONT_BAIL != 0,
        kind: error_kind(kind & !(ffi::E_DONT_BAIL as c_int)).0,
        file,
        line,
        message,
    };
    if !in_request() {
        return;
    }
    host().runtime().fatal_error(error);
    // SAFETY: plain accesses on the engine's thread.
    unsafe {
        if global!(core_globals.connection_status) & ffi::PHP_CONNECTION_TIMEOUT as i16 != 0 {
            time_limit::extend_for_shutdown();
            host().failed(Failure::Timeout);
        } else if crate::compat::is_set(global!(sapi_globals.headers_sent)) {
            host().failed(Failure::Fatal);
        } else {
            host().failed(Failure::FatalBeforeHead);
            // PHP does this itself only with display_errors off. A shutdown function may still
            // choose another status.
            if global!(sapi_globals.sapi_headers.http_response_code) == 200 {
                global!(sapi_globals.sapi_headers.http_response_code) = 500;
            }
        }
    }
}

unsafe extern "C" fn log_message(message: *const c_char, _syslog_level: c_int) {
    // SAFETY: the engine passes a C string, and the host does not call back into it.
    host().log(unsafe { log_entry(message) });
}

/// # Safety
/// `message` must be the C string that the engine is logging, and the entry must be dropped before
/// the engine runs again.
pub(crate) unsafe fn log_entry<'a>(message: *const c_char) -> LogEntry<'a> {
    // SAFETY: `message` is a C string, and the engine keeps its last error's file until the next one.
    let (message, kind, file, line) = unsafe {
        let file = global!(core_globals.last_error_file);
        (
            CStr::from_ptr(message).to_bytes(),
            global!(core_globals.last_error_type),
            (!file.is_null()).then(|| CStr::from_ptr((&raw const (*file).val).cast()).to_bytes()),
            global!(core_globals.last_error_lineno) as u32,
        )
    };
    // php_error_cb() records an error just before it logs it. Any other text is from error_log().
    let file = file.filter(|file| {
        let place = [b" in ", *file, format!(" on line {line}").as_bytes()].concat();
        let with_trace = [&place[..], b"\nStack trace:\n"].concat();
        message.starts_with(b"PHP ")
            && (message.ends_with(&place)
                || message
                    .windows(with_trace.len())
                    .any(|part| part == with_trace))
    });
    let (kind, severity) = error_kind(kind);
    LogEntry {
        severity: file.map_or(Severity::Warning, |_| severity),
        message,
        error: file.map(|file| ScriptError { kind, file, line }),
    }
}
