//! Throwing an exception into running code, between two of its opcodes.

use std::cell::Cell;

use crate::engine::{bail_out, host};
use crate::extension::{contain, guarded};
use crate::ffi;

thread_local! {
    static HANDLER: Cell<fn(Pause)> = const { Cell::new(drop) };
}

/// The place at which code has stopped for [`crate::request_attention`].
pub struct Pause(());

impl Pause {
    /// Calls `throw`, which must leave an exception, unless the engine could not survive one here.
    /// Every loop has a place where it can. Asking for attention again at once would stop here.
    pub fn try_throw(self, throw: impl FnOnce()) -> bool {
        // SAFETY: a `Pause` is only made inside the hook, and the closure owns nothing.
        let ready = unsafe { guarded(|| crate::frame::prepare_to_throw()) } == Ok(true);
        ready.then(throw).is_some()
    }
}

/// `handler` must not keep its `Pause`.
pub fn on_pause(handler: fn(Pause)) {
    host();
    HANDLER.set(handler);
    // SAFETY: `host` checked the thread.
    unsafe { ffi::ox_on_pause = Some(pause) };
}

extern "C" fn pause() {
    if contain(|| HANDLER.get()(Pause(()))).is_err() {
        // SAFETY: the engine has called this, and nothing is owned here.
        unsafe { bail_out() }
    }
}
