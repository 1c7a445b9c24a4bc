//! Converts arguments as built-in functions do, honouring the caller's `strict_types`.

use std::ffi::c_void;

use crate::engine::catch_bailout;
use crate::{Bailout, ffi};

macro_rules! coercion {
    ($name:ident, $type:ty, $parse:ident) => {
        /// `None` if the value is not acceptable. A lossy conversion may run an error handler.
        ///
        /// # Safety
        /// `argument` must be the zval at `position`, from 1, of the function being called.
        pub unsafe fn $name(
            argument: *const c_void,
            position: u32,
        ) -> Result<Option<$type>, Bailout> {
            let (mut value, mut accepted) = (<$type>::default(), false);
            let (value_ptr, accepted_ptr) = (&raw mut value, &raw mut accepted);
            // SAFETY: inside a function call this is the engine's thread. The parser only reads a
            // zval that it turns into a number, and the closure owns nothing.
            unsafe {
                catch_bailout(|| {
                    *accepted_ptr = ffi::$parse(argument.cast_mut().cast(), value_ptr, position)
                })
            }?;
            Ok(accepted.then_some(value))
        }
    };
}

coercion!(to_int, i64, zend_parse_arg_long_slow);
coercion!(to_float, f64, zend_parse_arg_double_slow);
