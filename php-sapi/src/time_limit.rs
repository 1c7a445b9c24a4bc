//! Tells the host whenever `max_execution_time` starts anew.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use crate::engine::{global, host};
use crate::ffi::StringPtr;
use crate::table::{Entry, OnModify};
use crate::{TimeLimit, compat, ffi, state, table};

thread_local! {
    /// The setting, and the engine's handler for it.
    static SETTING: Cell<Option<(Entry, OnModify)>> = const { Cell::new(None) };
}

/// # Safety
/// Call it once, on the engine's thread, when the settings have been registered.
pub(crate) unsafe fn install() {
    if let Some(entry) = table::find_ini("max_execution_time") {
        // SAFETY: as the caller guarantees.
        let next = unsafe { (*entry).on_modify.replace(on_modify) };
        SETTING.set(next.map(|next| (entry, next)));
    }
}

/// The engine touches no timer when a script sets 0 in place of 0, but the host must hear of it.
unsafe extern "C" fn on_modify(
    entry: Entry,
    value: StringPtr,
    first: *mut c_void,
    second: *mut c_void,
    third: *mut c_void,
    stage: c_int,
) -> c_int {
    let (_, next) = SETTING.get().expect("it has been installed");
    // SAFETY: these are the engine's own arguments, on its thread.
    unsafe {
        let result = next(entry, value, first, second, third, stage);
        if stage as u32 == ffi::ZEND_INI_STAGE_RUNTIME
            && global!(executor_globals.timeout_seconds) == 0
        {
            restart(0);
        }
        result
    }
}

pub(crate) extern "C" fn restart(seconds: ffi::zend_long) {
    // Restoring `max_execution_time` for another request is no new limit.
    if !state::is_switching() {
        // SAFETY: a plain read, on the thread that has stored the entry.
        let is_modified = |(entry, _): (Entry, _)| compat::is_set(unsafe { (*entry).modified });
        host().time_limit(TimeLimit {
            seconds: seconds.try_into().unwrap_or(0),
            is_own: SETTING.get().is_some_and(is_modified),
        });
    }
}

/// For a request whose start the engine does not see.
pub(crate) fn begin() {
    host();
    // SAFETY: `host` has checked the thread.
    restart(unsafe { global!(executor_globals.timeout_seconds) });
}

/// As in stock PHP, shutdown functions get `hard_timeout` more seconds after a timeout.
pub(crate) fn extend_for_shutdown() {
    host().time_limit(TimeLimit {
        // SAFETY: `host` has checked the thread.
        seconds: unsafe { global!(executor_globals.hard_timeout) }
            .try_into()
            .unwrap_or(0),
        is_own: true,
    });
}
