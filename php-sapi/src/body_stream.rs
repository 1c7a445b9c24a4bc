//! The stream behind php://input. PHP would copy a large body into a temporary file of its own,
//! although the server already holds all of it.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};

use crate::callbacks::read_body;
use crate::engine::global;
use crate::ffi;

type StreamPtr = *mut ffi::php_stream;

thread_local! {
    static PHPS_READER: Cell<Option<unsafe extern "C" fn()>> = const { Cell::new(None) };
    static OPERATIONS: &'static ffi::php_stream_ops = Box::leak(Box::new(ffi::php_stream_ops {
        label: c"request body".as_ptr(),
        read: Some(read),
        seek: Some(seek),
        close: Some(close),
        ..Default::default()
    }));
}

/// # Safety
/// Call it once, when the engine has just registered its own reader.
pub(crate) unsafe fn install() {
    // SAFETY: as the caller guarantees.
    let own = unsafe { (&raw mut ffi::sapi_module.default_post_reader).replace(Some(read_post)) };
    PHPS_READER.set(own);
    // Before any snapshot, so that no request allocates them.
    OPERATIONS.with(|_| ());
}

/// Forms, small bodies and those over `post_max_size` are left to PHP.
unsafe fn is_read_in_place() -> bool {
    // SAFETY: the callers are on the engine's thread, inside a request, which has a method.
    unsafe {
        let request = global!(sapi_globals.request_info);
        let limit = global!(sapi_globals.post_max_size);
        request.content_length > ffi::SAPI_POST_BLOCK_SIZE.into()
            && request.post_entry.is_null()
            && !(limit > 0
                && request.content_length > limit
                && CStr::from_ptr(request.request_method) == c"POST")
    }
}

/// A fatal error may jump across this frame, which owns nothing.
unsafe extern "C" fn read_post() {
    // SAFETY: the engine has called this in place of that.
    unsafe {
        if let Some(reader) = PHPS_READER.get().filter(|_| !is_read_in_place()) {
            reader();
        }
    }
}

/// # Safety
/// Call it at the end of `sapi_activate()`. It may bail out.
pub(crate) unsafe fn open() {
    // SAFETY: as the caller guarantees. The stream's own data is just the body's length.
    unsafe {
        if is_read_in_place() {
            let length = global!(sapi_globals.request_info.content_length) as usize;
            let stream = ffi::ox_new_stream(OPERATIONS.with(|it| *it), length as _);
            (*stream).flags |= ffi::PHP_STREAM_FLAG_NO_BUFFER;
            global!(sapi_globals.request_info.request_body) = stream;
            global!(sapi_globals.post_read) = true as _;
        }
    }
}

unsafe extern "C" fn read(stream: StreamPtr, buffer: *mut c_char, len: usize) -> isize {
    // SAFETY: the engine passes the open stream, and `len` writable bytes.
    unsafe {
        // A resident application may have handed it to another request.
        if stream != global!(sapi_globals.request_info.request_body) {
            return -1;
        }
        let count = read_body((*stream).position as u64, buffer, len);
        (*stream).set_eof((count < len) as _);
        count as isize
    }
}

unsafe extern "C" fn seek(
    stream: StreamPtr,
    offset: i64,
    whence: c_int,
    position: *mut i64,
) -> c_int {
    // SAFETY: the engine passes the open stream, and a place for the result.
    unsafe {
        let length = (*stream).abstract_.addr() as i64;
        // The stream layer has turned SEEK_CUR into SEEK_SET.
        let origin = if whence == libc::SEEK_END { length } else { 0 };
        let target = (origin.checked_add(offset)).filter(|target| (0..=length).contains(target));
        *position = target.unwrap_or((*stream).position);
        target.map_or(-1, |_| 0)
    }
}

extern "C" fn close(_: StreamPtr, _: c_int) -> c_int {
    0
}
