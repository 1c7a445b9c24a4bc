//! Laravel Octane 2.3 boots its application inside the first request. What it has set by then must
//! outlast that request. Nothing else in worker mode knows of a framework.

use std::cell::Cell;

use php_sapi::extension::Declarations;
use php_sapi::intercept::Watch;

use crate::scheduler::{self, FiberId};

thread_local! {
    static ONLY_ONE: Cell<bool> = const { Cell::new(false) };
}

/// Notes whether the script asks for one request at a time, as Octane's own loop does.
pub(crate) fn note_loop(only_one: bool) {
    ONLY_ONE.set(only_one);
}

pub(crate) fn watch_boot(api: &Declarations) {
    let watch = Watch {
        class: r"Laravel\Octane\Worker",
        method: "boot",
        applies: boots_in_a_request,
        returned: keep_settings,
    };
    watch.install(api);
}

fn boots_in_a_request() -> bool {
    ONLY_ONE.get() && scheduler::scope() != FiberId::OUTER
}

fn keep_settings() {
    // A decorator or a span may be why the call was intercepted.
    if boots_in_a_request() {
        // SAFETY: PHP code is running, and no other request is, whose changes the baseline underlies.
        unsafe { php_sapi::state::commit_request() }
    }
}
