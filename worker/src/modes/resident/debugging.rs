//! A debug session of Xdebug's for one request of a resident worker.

use std::sync::LazyLock;

use php_sapi::guard::{self, Ending};
use php_sapi::xdebug;

use crate::features::recycling;

/// Call it before a snapshot is taken, so that no request has to find out.
pub(super) fn is_possible() -> bool {
    static IS_POSSIBLE: LazyLock<bool> =
        LazyLock::new(|| xdebug::modes().iter().any(|mode| mode == "debug"));
    *IS_POSSIBLE
}

/// Returns whether the request has asked for a session, which must then be ended.
pub(super) fn begin() -> bool {
    let mut was_asked_for = false;
    if is_possible() {
        guard::run(|| was_asked_for = matches!(xdebug::connect_if_asked(), Ok(true)));
    }
    was_asked_for
}

/// Xdebug ends a session only when the script ends, so the worker is replaced.
pub(super) fn end() -> Ending {
    guard::run(|| {
        if matches!(xdebug::is_connected(), Ok(true)) {
            recycling::schedule_exit();
        }
    })
}
