//! Laravel Octane 2.3 boots its application inside the first request. What it has set by then must
//! outlast that request. Nothing else in worker mode knows of a framework.

use php_sapi::extension::Declarations;
use php_sapi::intercept::Watch;

use super::serving;
use crate::scheduler::{self, TaskId};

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
    serving::serves_only_one() && scheduler::scope() != TaskId::OUTER
}

fn keep_settings() {
    // A decorator or a span may be why the call was intercepted.
    if boots_in_a_request() {
        // SAFETY: PHP code is running, and no other request is, whose changes the baseline underlies.
        unsafe { php_sapi::state::commit_request() }
    }
}
