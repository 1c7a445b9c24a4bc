//! What OPcache says about its restarts, and its idea of the time.

use std::cell::Cell;
use std::time::Duration;

use crate::compat::opcache::{
    ENABLE, FILE_UPDATE_PROTECTION, REVALIDATE_FREQ, VALIDATE_TIMESTAMPS, Variable,
};
use crate::engine::{global, host};
use crate::extension::{IntoValue, Value, contain};
use crate::{Bailout, compat, ffi, table};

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
    const FUNCTION: &str = "opcache_get_status";
    host();
    // SAFETY: look-ups on the engine's thread, and that table holds functions. A script may declare
    // one of this name where OPcache's is missing.
    let is_available = crate::callbacks::in_request()
        && unsafe {
            let functions = global!(compiler_globals.function_table);
            table::find::<ffi::zend_function>(functions, FUNCTION)
                .is_some_and(|function| u32::from((*function).type_) == ffi::ZEND_INTERNAL_FUNCTION)
                && table::setting("opcache.restrict_api").is_empty()
        };
    let read = || {
        let with_scripts = false.into_value().ok()?;
        let status = Value::string(FUNCTION).ok()?.call(&[with_scripts]).ok()?;
        let status = status.as_array()?;
        let statistics = status.get("opcache_statistics")?.as_array()?;
        let flag = |key| status.get(key).and_then(Value::as_bool) == Some(true);
        let count = |key| statistics.get(key).and_then(Value::as_int).unwrap_or(0) as u64;
        Some(Status {
            enabled: flag("opcache_enabled"),
            restart_pending: flag("restart_pending"),
            full: flag("cache_full"),
            out_of_keys: count("num_cached_keys") >= count("max_cached_keys"),
            manual_restarts: count("manual_restarts"),
            oom_restarts: count("oom_restarts"),
            hash_restarts: count("hash_restarts"),
        })
    };
    is_available.then(|| contain(read).ok()?)?
}

thread_local! {
    static CLOCK: Cell<Option<*mut libc::time_t>> = const { Cell::new(None) };
}

/// OPcache reads the time once in a PHP request, which in a resident worker lasts for ever. It
/// would never check a file's timestamp again, and take each newer file for one still being written.
///
/// Call it at the start of that request.
pub fn find_clock() -> Result<(), String> {
    CLOCK.set(compat::opcache::find_clock(crate::request_time() as _)?);
    Ok(())
}

/// Sets OPcache's time to that of the request which has just begun.
pub(crate) fn advance_clock() {
    if let Some(clock) = CLOCK.get() {
        // SAFETY: the cell is set on the engine's thread only, to a global that lives for ever.
        unsafe { *clock = crate::request_time() as libc::time_t };
    }
}

thread_local! {
    /// `opcache.revalidate_freq`, while it is set aside.
    static CHECK_INTERVAL: Cell<Option<(*mut ffi::zend_long, ffi::zend_long)>> = const { Cell::new(None) };
}

/// While on, OPcache checks a script each time that it is included, if it checks scripts at all.
pub(crate) fn check_always(on: bool) {
    // SAFETY: `find` has checked the thread, and found a number that lasts for ever.
    unsafe {
        if let Some((interval, seconds)) = CHECK_INTERVAL.take() {
            *interval = seconds;
        }
        if on && let Some(interval) = REVALIDATE_FREQ.find() {
            CHECK_INTERVAL.set(Some((interval, interval.replace(0))));
        }
    }
}

/// How soon a request sees that a script has changed.
#[derive(Debug, Clone, Copy, Default)]
pub struct Freshness {
    /// `None` if it never does.
    pub check_interval: Option<Duration>,
    /// A script that is younger is not cached.
    pub minimum_age: Duration,
}

/// Ask inside a request, before a script is sensed.
pub fn freshness() -> Freshness {
    // SAFETY: `find` checks the thread, and these settings have these types.
    unsafe {
        let is_on = |flag: Variable<bool>| flag.find().is_some_and(|flag| *flag);
        let seconds = |number: Variable<ffi::zend_long>| {
            let seconds = number.find().filter(|_| is_on(ENABLE));
            Duration::from_secs(seconds.map_or(0, |seconds| (*seconds).max(0) as u64))
        };
        let checks = !is_on(ENABLE) || is_on(VALIDATE_TIMESTAMPS);
        Freshness {
            check_interval: checks.then(|| seconds(REVALIDATE_FREQ)),
            // It compares whole seconds.
            minimum_age: match seconds(FILE_UPDATE_PROTECTION) {
                Duration::ZERO => Duration::ZERO,
                age => age + Duration::from_secs(1),
            },
        }
    }
}

pub(crate) fn may_use_jit() -> bool {
    host();
    // SAFETY: `host` checked the thread, and nothing changes a setting meanwhile.
    let is_off = |name| matches!(unsafe { table::setting(name) }, b"" | b"0" | b"disable");
    !is_off("opcache.jit") && !is_off("opcache.jit_buffer_size")
}

/// The real path of the file that `include` would find under this name.
pub fn resolve_include(name: &[u8]) -> Result<Option<Vec<u8>>, Bailout> {
    contain(|| {
        let name = Value::string(name).ok()?;
        // SAFETY: `name` is a string, and the engine returns one of our own, or null.
        unsafe {
            let name = (*name.as_ptr()).value.str_;
            let resolve = ffi::zend_resolve_path?;
            let path = crate::extension::guarded(|| resolve(name)).ok()?;
            let found = (!path.is_null()).then(|| table::bytes(path).to_vec());
            ffi::ox_release_string(path);
            found
        }
    })
}
