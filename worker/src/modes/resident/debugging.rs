//! A debug session of Xdebug's for one request of a resident worker.

use std::cell::OnceCell;

use php_sapi::guard::{self, Ending};
use php_sapi::xdebug;

use crate::features::recycling;

pub(super) struct Session {
    was_asked_for: bool,
}

/// Call it before a snapshot is taken, so that no request has to find out.
pub(super) fn is_possible() -> bool {
    thread_local! {
        static IS_POSSIBLE: OnceCell<bool> = const { OnceCell::new() };
    }
    IS_POSSIBLE.with(|it| *it.get_or_init(|| xdebug::modes().iter().any(|mode| mode == "debug")))
}

impl Session {
    pub(super) fn begin() -> Self {
        let mut was_asked_for = false;
        if is_possible() {
            guard::run(|| was_asked_for = matches!(xdebug::connect_if_asked(), Ok(true)));
        }
        Self { was_asked_for }
    }

    /// Xdebug ends a session only when the script ends, so the worker is replaced.
    pub(super) fn end(self) -> Ending {
        match self.was_asked_for {
            false => Ending::Returned,
            true => guard::run(|| {
                if matches!(xdebug::is_connected(), Ok(true)) {
                    recycling::schedule_exit();
                }
            }),
        }
    }
}
