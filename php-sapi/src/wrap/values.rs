//! The arguments and the result of a wrapped call.
//!
//! Nothing has checked the arguments yet. Use none of these after `proceed` has failed, and run
//! those that return a [`Result`] under [`contain`](crate::extension::contain).

use super::WrappedCall;
use crate::extension::{Array, IntoValue, Result, Value, contain, guarded};
use crate::{Bailout, builtin, ffi};

impl WrappedCall {
    fn argument_slot(&self, index: usize) -> Option<*mut ffi::zval> {
        // SAFETY: the frame is this call's.
        unsafe { builtin::argument(self.frame, index) }
    }

    /// The argument at `index`, from 0. The function may convert it in place.
    pub fn argument(&self, index: usize) -> Option<&Value> {
        // SAFETY: the frame keeps its arguments alive.
        (self.argument_slot(index)).map(|slot| unsafe { Value::borrow(slot) })
    }

    /// `None` unless that argument is a string.
    pub fn text_argument(&self, index: usize) -> Option<&[u8]> {
        self.argument(index)?.as_bytes()
    }

    /// `None` outside an instance method.
    pub fn this(&self) -> Option<&Value> {
        // SAFETY: the frame keeps the object alive. The flags that share its type field lie above
        // the two bytes that describe a value.
        unsafe {
            let this = &raw const (*self.frame).This;
            ((*this).kind() == ffi::IS_OBJECT).then(|| Value::borrow(this))
        }
    }

    /// Null until `proceed` has returned.
    pub fn result(&self) -> &Value {
        // SAFETY: the engine initialises the result before the call.
        unsafe { Value::borrow(self.result) }
    }

    /// Answers in place of the function.
    pub fn set_result(&self, value: impl IntoValue) -> Result<()> {
        // SAFETY: the result is a valid zval that the call owns.
        unsafe { value.into_value()?.swap_into(self.result) };
        Ok(())
    }

    /// Changes what the function will receive. Does nothing for an argument that was not passed.
    pub fn set_argument(&self, index: usize, value: impl IntoValue) -> Result<()> {
        if let Some(slot) = self.argument_slot(index) {
            // SAFETY: the frame owns its arguments.
            unsafe { value.into_value()?.swap_into(slot) };
        }
        Ok(())
    }

    /// Assigns to the caller's variable behind a parameter that is passed by reference.
    pub fn assign_to_argument(&self, index: usize, value: i64) -> Result<()> {
        // SAFETY: the slot is valid, and is checked to hold a reference.
        unsafe {
            match self.argument_slot(index) {
                Some(slot) if (*slot).kind() == ffi::IS_REFERENCE => {
                    guarded(|| ffi::ox_assign_reference(slot, value))
                }
                _ => Ok(()),
            }
        }
    }

    /// Replaces the array that was passed by reference. Does nothing if it is an array no longer.
    pub fn replace_passed_array(&self, index: usize, array: Array) {
        // SAFETY: the frame is this call's. One array for another suits any typed reference.
        unsafe {
            if let Some(old) = self.argument(index).filter(|old| old.as_array().is_some()) {
                Value::from(array).swap_into(old.as_ptr());
            }
        }
    }

    /// Lets `body` answer in place of the function. If it gives `None`, the function runs.
    pub fn answer_or_proceed<T: IntoValue>(
        &self,
        body: impl FnOnce() -> Result<Option<T>>,
    ) -> std::result::Result<(), Bailout> {
        match contain(|| body()?.map(|answer| self.set_result(answer)).transpose())? {
            Ok(None) => self.proceed(),
            _ => Ok(()),
        }
    }

    /// Raises a warning in the function's name.
    pub fn warn(message: &str) -> Result<()> {
        // SAFETY: it copies the text.
        unsafe { guarded(|| ffi::ox_warn(message.as_ptr().cast(), message.len())) }
    }
}
