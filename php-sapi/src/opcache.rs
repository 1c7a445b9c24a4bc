//! What OPcache says about its restarts, and its idea of the time.

use std::cell::Cell;

use crate::engine::{catch_bailout, global, host};
use crate::{ffi, table};

pub struct Status {
    /// For this request. One that starts while a restart is pending runs uncached.
    pub enabled: bool,
    pub restart_pending: bool,
    /// Out of memory or of keys.
    pub full: bool,
    pub out_of_keys: bool,
    pub manual_restarts: u64,
    pub oom_restarts: u64,
    pub hash_restarts: u64,
}

/// `None` outside a request, and if OPcache is off or its API is restricted.
pub fn status() -> Option<Status> {
    host();
    let keys = [
        c"opcache_enabled",
        c"restart_pending",
        c"cache_full",
        c"num_cached_keys",
        c"max_cached_keys",
        c"manual_restarts",
        c"oom_restarts",
        c"hash_restarts",
    ]
    .map(std::ffi::CStr::as_ptr);
    let (mut values, mut known) = ([0; 8], false);
    let (values_ptr, known_ptr) = (values.as_mut_ptr(), &raw mut known);
    if crate::callbacks::in_request() {
        // SAFETY: `host` checked the thread, a request is running, and
        // both arrays have the stated length.
        let read = || unsafe {
            *known_ptr = ffi::ox_opcache_status(keys.as_ptr(), values_ptr, keys.len());
        };
        // SAFETY: `read` owns nothing.
        unsafe { catch_bailout(read) }.ok()?;
    }
    let [
        enabled,
        pending,
        full,
        used_keys,
        max_keys,
        manual,
        oom,
        hash,
    ] = values.map(|n| n as u64);
    known.then_some(Status {
        enabled: enabled != 0,
        restart_pending: pending != 0,
        full: full != 0,
        out_of_keys: used_keys >= max_keys,
        manual_restarts: manual,
        oom_restarts: oom,
        hash_restarts: hash,
    })
}

thread_local! {
    static CLOCK: Cell<Option<*mut libc::time_t>> = const { Cell::new(None) };
}

/// OPcache reads the time once in a PHP request, which in a resident worker lasts for ever. It
/// would never check a file's timestamp again, and take each newer file for one still being written.
///
/// Call it at the start of that request. OPcache exports neither its globals nor their layout, but
/// its ini entries point to them, and the time is the only field that can have this value.
pub fn find_clock() {
    const WORDS_TO_SEARCH: usize = 256;
    let now = crate::request_time() as libc::time_t;
    // SAFETY: `request_time` checked the thread. The globals end in a buffer of 32 KiB, so the
    // search stays inside them.
    CLOCK.set(unsafe {
        let entries = global!(executor_globals.ini_directives);
        table::find::<ffi::zend_ini_entry>(entries, "opcache.revalidate_freq").and_then(|entry| {
            let words = (*entry).mh_arg2.cast::<libc::time_t>();
            (0..WORDS_TO_SEARCH)
                .map(|index| words.add(index))
                .find(|&word| *word == now)
        })
    });
}

/// Sets OPcache's time to that of the request which has just begun.
pub(crate) fn advance_clock() {
    if let Some(clock) = CLOCK.get() {
        // SAFETY: the cell is set on the engine's thread only, to a global that lives for ever.
        unsafe { *clock = crate::request_time() as libc::time_t };
    }
}
