//! Has the kernel back PHP's largest values with huge pages.
//!
//! The engine maps each such value afresh, and filling it takes a fault for every page. Its own
//! switch, `USE_ZEND_ALLOC_HUGE_PAGES`, also takes reserved huge pages, whose shortage after a
//! `fork()` kills the process.

use std::ffi::{CStr, c_char, c_void};

use crate::ffi;

/// More than the engine ever maps for one of its 2 MiB chunks, which may stay mostly untouched.
const LARGE: usize = 4 << 20;

/// # Safety
/// The process must have one thread.
pub(crate) unsafe fn use_for_large_values() {
    // The supervisor's allocator turns them off for its process, and we inherit that.
    let _ = nix::sys::prctl::set_thp_disable(false);
    // SAFETY: no other thread reads it yet.
    unsafe { ffi::ox_on_named_memory = Some(advise) };
}

unsafe extern "C" fn advise(start: *mut c_void, len: usize, name: *const c_char) {
    // SAFETY: a mapping's name is a C string, and this advice changes no contents.
    unsafe {
        if len >= LARGE && CStr::from_ptr(name) == c"zend_alloc" {
            libc::madvise(start, len, libc::MADV_HUGEPAGE);
        }
    }
}
