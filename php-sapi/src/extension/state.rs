//! The Rust state of a PHP object.

use std::any::Any;

use super::{ERROR, Result, Value, contain, guarded};
use crate::ffi;

/// Bodies get it by shared reference, since calls on one object can nest and overlap.
pub trait State: Any {
    /// Shows the cycle collector each PHP value that this state alone owns, once. Leaving one out
    /// only delays its release, so a `RefCell` that is in use can be skipped.
    fn trace(&self, _tracer: &mut Tracer) {}
}

pub struct Tracer(*mut ffi::zend_get_gc_buffer);

impl Tracer {
    pub fn visit(&mut self, value: &Value) {
        // SAFETY: the collector's buffer is open while a tracer exists.
        let _ = unsafe { guarded(|| ffi::ox_trace(self.0, value.as_ptr())) };
    }
}

const _: () = assert!(size_of::<Box<dyn State>>() == size_of::<ffi::ox_state>());

/// # Safety
/// `room` must belong to a live object.
#[inline]
unsafe fn stored<'a>(room: *const ffi::ox_state) -> Option<&'a dyn State> {
    // SAFETY: the room starts zeroed, which is no valid box, and is written at most once.
    unsafe {
        let filled = (*room).words.iter().any(|word| !word.is_null());
        filled.then(|| &**room.cast::<Box<dyn State>>())
    }
}

impl Value {
    /// `None` unless this is an object with state of that type.
    #[inline]
    pub fn state<T: State>(&self) -> Option<&T> {
        // SAFETY: `self` keeps the object alive, and the object its state.
        let state: &dyn Any = unsafe { stored(ffi::ox_state_of(self.as_ptr()).as_ref()?) }?;
        state.downcast_ref()
    }

    pub(super) fn set_state(&self, state: impl State) -> Result<()> {
        // SAFETY: only an empty room is written, so no reference to a state is invalidated.
        unsafe {
            let room = ffi::ox_state_of(self.as_ptr());
            assert!(!room.is_null(), "the class is declared `with_state`");
            if stored(room).is_some() {
                return Err(ERROR.throw("Cannot call constructor twice"));
            }
            room.cast::<Box<dyn State>>().write(Box::new(state));
        }
        Ok(())
    }
}

pub(super) unsafe extern "C" fn drop_state(room: *mut ffi::ox_state) -> bool {
    // SAFETY: the object is being freed, so nothing borrows its state. The room is emptied first.
    let state = unsafe {
        let state = stored(room)
            .is_some()
            .then(|| room.cast::<Box<dyn State>>().read());
        room.write(Default::default());
        state
    };
    contain(|| drop(state)).is_ok()
}

pub(super) unsafe extern "C" fn trace_state(
    room: *const ffi::ox_state,
    buffer: *mut ffi::zend_get_gc_buffer,
) -> bool {
    // SAFETY: the collector passes a live object.
    let state = unsafe { stored(room) };
    contain(|| state.map(|state| state.trace(&mut Tracer(buffer)))).is_ok()
}
