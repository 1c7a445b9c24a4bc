//! The script's output layer, for the functions that we add to PHP.
//!
//! These run output handlers, so the caller must hold no borrow that the host needs.

use crate::callbacks::in_request;
use crate::engine::{catch_bailout, global, host};
use crate::{Bailout, ffi};

/// Outside a request there is no output layer, and nothing to do.
fn in_output_layer(body: impl FnOnce() + Copy) -> Result<(), Bailout> {
    host();
    if !in_request() {
        return Ok(());
    }
    // SAFETY: `host` checked the thread, and the closures below own nothing.
    unsafe { catch_bailout(body) }
}

/// Closes every output buffer, and has the headers sent.
pub fn end_all() -> Result<(), Bailout> {
    // SAFETY: see `in_output_layer`.
    in_output_layer(|| unsafe {
        ffi::php_output_end_all();
        ffi::php_header();
    })
}

/// Has the headers sent with this status, unless they have been. Output buffers keep what they hold.
pub fn send_head(status: u16) -> Result<(), Bailout> {
    // SAFETY: see `in_output_layer`. This operation takes the status in place of a pointer.
    in_output_layer(|| unsafe {
        if !crate::compat::is_set(global!(sapi_globals.headers_sent)) {
            ffi::sapi_header_op(ffi::SAPI_HEADER_SET_STATUS, usize::from(status) as *mut _);
            ffi::php_header();
        }
    })
}

/// Pushes what every output buffer holds to the client, headers first. The buffers stay open.
pub fn flush_all() -> Result<(), Bailout> {
    // SAFETY: see `in_output_layer`.
    in_output_layer(|| unsafe {
        ffi::ox_drain_output_buffers();
        ffi::php_header();
        ffi::sapi_flush();
    })
}

/// Shows `inspect` the header lines that the script has set so far.
pub fn any_header_line(inspect: impl FnMut(&[u8]) -> bool) -> bool {
    host();
    // SAFETY: `host` checked the thread. In a request the list is initialised, and `inspect` is
    // done with each line before the engine runs again.
    in_request()
        && unsafe { crate::callbacks::header_lines(&global!(sapi_globals.sapi_headers)) }
            .any(inspect)
}
