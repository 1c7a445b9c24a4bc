//! Laravel Octane 2.3 boots its application inside the first request. What it has set by then must
//! outlast that request.

use super::serving;
use crate::scheduler::{self, TaskId};

pub(crate) const BOOT_METHOD: (&str, &str) = (r"Laravel\Octane\Worker", "boot");

pub(crate) fn boots_in_a_request() -> bool {
    serving::serves_only_one() && scheduler::scope() != TaskId::OUTER
}

/// The method has returned.
pub(crate) fn note_boot() {
    if boots_in_a_request() {
        // SAFETY: PHP code is running, and no other request is, whose changes the baseline underlies.
        unsafe { php_sapi::state::commit_request() }
    }
}
