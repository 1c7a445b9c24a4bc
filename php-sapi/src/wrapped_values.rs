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

    /// The address of an argument that is an object.
    pub fn passed_object(&self, index: usize) -> Option<usize> {
        let argument = self.passed(index)?;
        // SAFETY: the read follows the check of its type.
        unsafe {
            (argument.as_ptr().as_ref())
                .filter(|zval| u32::from(zval.u1.v.type_) == crate::ffi::IS_OBJECT)
                .map(|zval| zval.value.obj as usize)
        }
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

impl crate::wrap::Wrapping {
    /// The names that `wrap` takes for the methods of `class::`, or for the functions with a prefix.
    pub fn names_starting_with(&self, prefix: &str) -> Vec<String> {
        use crate::{engine::global, ffi, table};
        // SAFETY: `self` proves that the engine is starting. Every key of these tables is a string.
        unsafe {
            let class = prefix.strip_suffix("::");
            let functions = match class {
                None => Some(global!(compiler_globals.function_table)),
                Some(class) => table::find::<ffi::zend_class_entry>(
                    global!(compiler_globals.class_table),
                    class,
                )
                .map(|class| &raw mut (*class).function_table),
            };
            (functions
                .into_iter()
                .flat_map(|functions| table::buckets(functions)))
            .map(|entry| String::from_utf8_lossy(table::bytes(entry.key)))
            .map(|name| format!("{}{name}", class.map_or("", |_| prefix)))
            .filter(|name| name.starts_with(prefix))
            .collect()
        }
    }
}
