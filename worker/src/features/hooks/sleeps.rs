//! The sleeps. One that parks is not cut short by a signal.

use std::ffi::{c_int, c_uint};

use libc::timespec;
use php_sapi::extension::VALUE_ERROR;
use php_sapi::wrap::Wrapping;

use super::waiting::{sleep_for, to_c};
use super::{Category, is_active, is_called_by, number, parks};
use crate::os::original;

/// PHP would silently cut the argument down to an `unsigned int`.
pub(super) fn install(functions: &Wrapping) {
    for (name, parameter) in [("sleep", "seconds"), ("usleep", "microseconds")] {
        functions.wrap(name, move |call| {
            call.answer_or_proceed(|| match call.argument(0).and_then(number) {
                Some(length) if length > c_uint::MAX.into() && is_active() => Err(VALUE_ERROR
                    .throw(format!(
                        "{name}(): Argument #1 (${parameter}) must be less than or equal to {}",
                        c_uint::MAX
                    ))),
                _ => Ok(None::<()>),
            })
        });
    }
}

/// `None` if the native call must do it.
fn park_for(seconds: i64, nanos: i64) -> Option<c_int> {
    // A client sleeps between two tries for a lock, which may be a parked fiber's.
    let is_hooked = is_active()
        && parks(match is_called_by("standard") {
            true => Category::Sleep,
            false => Category::Streams,
        });
    let slept = is_hooked.then(|| sleep_for(seconds, nanos))??;
    Some(to_c(slept.map(|()| 0)))
}

#[unsafe(no_mangle)]
extern "C" fn sleep(seconds: c_uint) -> c_uint {
    match park_for(seconds.into(), 0) {
        Some(_) => 0,
        // SAFETY: it takes no pointer.
        None => unsafe { original!(sleep: fn(c_uint) -> c_uint)(seconds) },
    }
}

#[unsafe(no_mangle)]
extern "C" fn usleep(micros: c_uint) -> c_int {
    let original = original!(usleep: fn(c_uint) -> c_int);
    // SAFETY: it takes no pointer.
    park_for(0, i64::from(micros) * 1000).unwrap_or_else(|| unsafe { original(micros) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nanosleep(length: *const timespec, left: *mut timespec) -> c_int {
    let original = original!(nanosleep: fn(*const timespec, *mut timespec) -> c_int);
    // SAFETY: the caller's arguments.
    unsafe {
        let valid = (length.as_ref()).filter(|length| length.tv_nsec < 1_000_000_000);
        let parked = valid.and_then(|length| park_for(length.tv_sec, length.tv_nsec));
        parked.unwrap_or_else(|| original(length, left))
    }
}
