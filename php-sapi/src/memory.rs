//! The PHP heap.

pub use crate::collector::divert_collections;
use crate::engine::host;
use crate::guard::guard;
pub use crate::state::enforce_memory_limit as enforce_limit;
use crate::{ffi, fiber};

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
    let count = &std::cell::Cell::new(0);
    // SAFETY: `host` checked the thread, and the closure owns nothing.
    fiber::without_switching(|| unsafe {
        guard(|| count.set(ffi::gc_collect_cycles.map_or(0, |run| run())))
    });
    count.get()
}

/// Returns unused memory to the system.
pub fn trim() {
    host();
    // SAFETY: `host` checked the thread, and the call cannot bail out.
    unsafe { ffi::zend_mm_gc(ffi::zend_mm_get_heap()) };
}
