//! The arguments and the result of a wrapped call, as values.

use crate::Bailout;
use crate::builtin;
use crate::extension::{Array, IntoValue, Result, Value, contain};
use crate::wrap::Call;

impl Call {
    /// As the script passed it: PHP has neither checked nor coerced it yet.
    pub fn passed(&self, index: usize) -> Option<Value> {
        // SAFETY: the frame is this call's, and nothing runs before the copy is made.
        unsafe { Some(Value::borrow(builtin::argument(self.frame, index)?).clone()) }
    }

    /// Replaces the array that was passed by reference. Does nothing if it is an array no longer.
    pub fn replace_passed_array(&self, index: usize, array: Array) {
        // SAFETY: the frame is this call's. One array for another suits any typed reference.
        unsafe {
            if let Some(argument) = builtin::argument(self.frame, index)
                && Value::borrow(argument).as_array().is_some()
            {
                exchange(Value::borrow(argument).as_ptr(), array.into());
            }
        }
    }

    /// Lets `body` answer in place of the function. If it gives `None`, the function runs.
    pub fn answer_or_proceed<T: IntoValue>(
        &self,
        body: impl FnOnce() -> Result<Option<T>>,
    ) -> std::result::Result<(), Bailout> {
        let declined = contain(|| -> Result<bool> {
            let Some(answer) = body()? else {
                return Ok(true);
            };
            // SAFETY: the engine initialises the result before the call.
            unsafe { exchange(self.result, answer.into_value()?) };
            Ok(false)
        })?;
        match declined {
            Ok(true) => self.proceed(),
            _ => Ok(()),
        }
    }
}

/// Stores `value` and drops the old one.
///
/// # Safety
/// `target` must be a valid zval that is no reference.
unsafe fn exchange(target: *mut crate::ffi::zval, mut value: Value) {
    let source = value.as_mut_ptr();
    // SAFETY: as the caller guarantees. The rest of a zval belongs to its container.
    unsafe {
        std::ptr::swap(&raw mut (*target).value, &raw mut (*source).value);
        std::ptr::swap(&raw mut (*target).u1, &raw mut (*source).u1);
    }
}
