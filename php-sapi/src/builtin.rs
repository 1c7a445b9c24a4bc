//! The built-in function that is running now, as seen from a library call that it has made.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::CStr;

use crate::engine::{catch_bailout, global, host};
use crate::ffi::{FramePtr, ObjectPtr};
use crate::wrap::WrappedCall;
use crate::{Bailout, ffi};

thread_local! {
    /// The calls in `proceed_keeping_cause`. One that has been cut short has the exception that was
    /// pending then, which may be null.
    static CAUSES: RefCell<BTreeMap<FramePtr, Option<ObjectPtr>>> = const { RefCell::new(BTreeMap::new()) };
}

/// The call's frame. `None` in PHP code, and where the engine acts by itself: when it frees an
/// object, steps an iterator, or calls an observer.
pub(crate) fn frame() -> Option<FramePtr> {
    host();
    // SAFETY: plain reads on the engine's thread. A frame's function outlives it.
    unsafe {
        let frame = global!(executor_globals.current_execute_data);
        let function = frame.as_ref()?.func.as_ref()?;
        (u32::from(function.type_) == ffi::ZEND_INTERNAL_FUNCTION).then_some(frame)
    }
}

/// # Safety
/// `frame` must be that of a running built-in function.
pub(crate) unsafe fn argument(frame: FramePtr, index: usize) -> Option<*mut ffi::zval> {
    let header = size_of::<ffi::zend_execute_data>().div_ceil(size_of::<ffi::zval>());
    // SAFETY: the arguments follow the header, as ZEND_CALL_ARG has it.
    unsafe {
        (index < (*frame).This.u2.num_args as usize)
            .then(|| frame.cast::<ffi::zval>().add(header + index))
    }
}

/// The name of its extension, as `get_loaded_extensions()` spells it.
pub fn extension() -> Option<&'static [u8]> {
    // SAFETY: the function is a built-in one, and no module is unloaded while PHP code runs.
    unsafe {
        let function = &(*(*frame()?).func).internal_function;
        // The methods that a PDO driver adds know only their class.
        let module = function.module.as_ref().or_else(|| {
            let class = (function.scope.as_ref())
                .filter(|class| class.type_ as u32 == ffi::ZEND_INTERNAL_CLASS)?;
            class.info.internal.module.as_ref()
        })?;
        Some(CStr::from_ptr(module.name).to_bytes())
    }
}

/// Whether an exception, or an unwinding, waits for it to return.
pub fn is_throwing() -> bool {
    host();
    // SAFETY: a plain read on the engine's thread.
    !unsafe { global!(executor_globals.exception) }.is_null()
}

/// Notes that it has been cut short, for the reason that is pending now.
pub fn keep_cause() {
    let Some(frame) = frame() else { return };
    CAUSES.with_borrow_mut(|causes| {
        // SAFETY: a pending exception is a live object.
        let hold = || unsafe {
            let exception = global!(executor_globals.exception);
            if let Some(exception) = exception.as_mut() {
                exception.gc.refcount += 1;
            }
            exception
        };
        if let Some(cause) = causes.get_mut(&frame) {
            cause.get_or_insert_with(hold);
        }
    });
}

/// Runs a function, and discards whatever it throws after [`keep_cause`]. A client would report its
/// failed read in place of the cause, and the script could catch that and go on.
pub fn proceed_keeping_cause(call: &WrappedCall) -> Result<(), Bailout> {
    CAUSES.with_borrow_mut(|causes| causes.insert(call.frame, None));
    let result = call.proceed();
    let cause = CAUSES.with_borrow_mut(|causes| causes.remove(&call.frame));
    let (Ok(()), Some(Some(cause))) = (result, cause) else {
        return result;
    };
    // SAFETY: each of the two is null or holds a count. The caller's frame has not seen either yet.
    unsafe {
        catch_bailout(|| {
            let thrown = std::ptr::replace(&raw mut global!(executor_globals.exception), cause);
            if !thrown.is_null() {
                ffi::ox_release_object(thrown);
            }
        })
    }
}
