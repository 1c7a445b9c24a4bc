//! What OPcache says about its restarts.

use crate::engine::{catch_bailout, host};
use crate::ffi;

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
