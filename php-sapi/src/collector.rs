//! Counts the runs of the cycle collector, which never runs again if it is left in the middle.

use std::cell::Cell;
use std::ffi::c_int;

use crate::{damage, ffi};

thread_local! {
    /// How many runs have begun and not ended. Only a contained fatal error corrects it.
    static RUNS: Cell<u32> = const { Cell::new(0) };
    static NEXT: Cell<Option<unsafe extern "C" fn() -> c_int>> = const { Cell::new(None) };
    static ELSEWHERE: Cell<fn() -> Option<i32>> = const { Cell::new(|| None) };
}

/// # Safety
/// Call it once, during the engine's start-up.
pub(crate) unsafe fn watch() {
    // SAFETY: as the caller guarantees.
    NEXT.set(unsafe { (&raw mut ffi::gc_collect_cycles).replace(Some(collect)) });
}

/// Whenever cycles are to be collected, `collect` may answer in the engine's place, with the count
/// of freed values. It returns `None` to decline.
pub fn divert_collections(collect: fn() -> Option<i32>) {
    ELSEWHERE.set(collect);
}

/// A fatal error may jump across this frame, which owns nothing.
unsafe extern "C" fn collect() -> c_int {
    if RUNS.get() == 0
        && crate::guard::is_containing()
        && let Some(count) = ELSEWHERE.get()()
    {
        return count;
    }
    RUNS.set(RUNS.get() + 1);
    // SAFETY: the engine has called this in place of that.
    let count = unsafe { NEXT.get().expect("`watch` has set it")() };
    RUNS.set(RUNS.get().saturating_sub(1));
    count
}

pub(crate) fn runs() -> u32 {
    RUNS.get()
}

/// After a contained fatal error, with the count from where that has been caught.
pub(crate) fn return_to(runs: u32) {
    if RUNS.replace(runs) != runs {
        damage::note("inside the cycle collector");
    }
}

/// Whether a run is under way in which the engine would let a destructor switch fibers.
pub(crate) fn allows_switches() -> bool {
    // SAFETY: the count is above 0 on the engine's thread only, and the call only reads.
    RUNS.get() > 0 && unsafe { ffi::ox_collector_allows_switches() }
}
