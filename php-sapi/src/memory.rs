//! The PHP heap.

pub use crate::collector::divert_collections;
use crate::engine::host;
use crate::guard::guard;
use crate::{ffi, fiber, state};

/// As `memory_get_usage()`.
pub fn usage() -> usize {
    host();
    // SAFETY: `host` checked the thread, and the call only reads.
    unsafe { ffi::zend_memory_usage(false) }
}

/// As `memory_get_peak_usage()`.
pub fn peak() -> usize {
    host();
    // SAFETY: `host` checked the thread, and the call only reads.
    unsafe { ffi::zend_memory_peak_usage(false) }
}

/// How much the heap has taken from the system beyond its usage.
pub fn unused() -> usize {
    host();
    // SAFETY: `host` checked the thread, and the call only reads.
    unsafe { ffi::zend_memory_usage(true) }.saturating_sub(usage())
}

/// How many values the cycle collector would start from.
pub fn possible_cycles() -> u32 {
    host();
    let mut status = ffi::zend_gc_status::default();
    // SAFETY: `host` checked the thread, and `status` is writable.
    unsafe {
        ffi::zend_gc_get_status(&mut status);
        status.num_roots * u32::from(ffi::gc_enabled())
    }
}

/// Runs destructors, so the engine must not be blank. Returns how many values it has freed.
pub fn collect_cycles() -> i32 {
    host();
    let mut count = 0;
    let target = &raw mut count;
    // SAFETY: `host` checked the thread, and the closure owns nothing.
    fiber::without_switching(|| unsafe {
        guard(|| *target = ffi::gc_collect_cycles.map_or(0, |run| run()))
    });
    count
}

/// Returns unused memory to the system.
pub fn trim() {
    host();
    // SAFETY: `host` checked the thread, and the call cannot bail out.
    unsafe { ffi::zend_mm_gc(ffi::zend_mm_get_heap()) };
}

/// False if more than `memory_limit` is in use, so that the limit cannot be enforced.
pub fn enforce_limit() -> bool {
    state::enforce_memory_limit()
}
