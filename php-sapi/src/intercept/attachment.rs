//! Keeps the observer's handlers off functions while nobody needs them.
//!
//! The engine asks for a function's handlers at its first call and keeps them in its run-time
//! cache. The caches are listed here, so that the answer can be changed later. That is safe in the
//! middle of a call: the engine ends only those calls that had a handler when they began.

use std::cell::RefCell;
use std::ffi::c_void;
use std::marker::PhantomData;

use super::observer::HANDLERS;
use crate::ffi::{self, FramePtr};

#[derive(Default)]
struct Functions {
    /// The type and cache of each function that has been called. All have the handlers, or none.
    caches: Vec<(u8, *mut c_void)>,
    attachments: usize,
}

thread_local! {
    static FUNCTIONS: RefCell<Functions> = RefCell::default();
}

/// Functions have the handlers while one of these exists.
pub struct Attachment(PhantomData<*const ()>);

impl Attachment {
    pub fn begin() -> Self {
        FUNCTIONS.with_borrow_mut(|functions| {
            functions.attachments += 1;
            if functions.attachments == 1 {
                for &(kind, cache) in &functions.caches {
                    // SAFETY: a listed cache is alive, and lacks the handlers.
                    unsafe { ffi::ox_attach_handlers(kind, cache, HANDLERS) }
                }
            }
        });
        Self(PhantomData)
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        // The list may have gone first, if the process is exiting.
        let _ = FUNCTIONS.try_with(|functions| {
            let mut functions = functions.borrow_mut();
            functions.attachments -= 1;
            if functions.attachments == 0 {
                for &(kind, cache) in &functions.caches {
                    // SAFETY: a listed cache is alive.
                    unsafe { ffi::ox_detach_handlers(kind, cache, HANDLERS) }
                }
            }
        });
    }
}

/// Whether the function is to have the handlers now. One that cannot be listed keeps them for good.
///
/// # Safety
/// The frame is live, and its function's cache has not been noted before.
pub(super) unsafe fn note_function(frame: FramePtr) -> bool {
    // SAFETY: the caller's promise.
    let (kind, cache) = unsafe { ((*(*frame).func).type_, ffi::ox_lasting_cache(frame)) };
    cache.is_null()
        || FUNCTIONS.with_borrow_mut(|functions| {
            functions.caches.push((kind, cache));
            functions.attachments > 0
        })
}

/// The engine's request has ended, and the caches go with it.
pub(crate) fn forget_functions() {
    FUNCTIONS.with_borrow_mut(|functions| functions.caches.clear());
}
