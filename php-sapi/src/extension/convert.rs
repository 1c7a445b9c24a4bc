//! Conversions for arguments and results.

use super::{Array, Result, Value};
use crate::ffi;

/// What an argument can be read as. Nothing is coerced here.
pub trait FromValue<'a>: Sized {
    fn from_value(value: &'a Value) -> Option<Self>;
}

/// What a body can return, or an array hold.
pub trait IntoValue {
    fn into_value(self) -> Result<Value>;
}

macro_rules! from_value {
    ($($type:ty: $read:expr;)*) => {$(
        impl<'a> FromValue<'a> for $type {
            #[inline]
            fn from_value(value: &'a Value) -> Option<Self> {
                $read(value)
            }
        }
    )*};
}

from_value! {
    bool: Value::as_bool;
    i64: Value::as_int;
    // A class constant that serves as a default may be an integer.
    f64: |value: &Value| value.as_float().or(value.as_int().map(|int| int as f64));
    &'a [u8]: Value::as_bytes;
    &'a Array: Value::as_array;
    &'a Value: Some;
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Option<T> {
    #[inline]
    fn from_value(value: &'a Value) -> Option<Self> {
        match value.is_null() {
            true => Some(None),
            false => T::from_value(value).map(Some),
        }
    }
}

macro_rules! into_value {
    ($($type:ty: $make:expr;)*) => {$(
        impl IntoValue for $type {
            #[inline]
            fn into_value(self) -> Result<Value> {
                $make(self)
            }
        }
    )*};
}

into_value! {
    (): |()| Ok(Value::null());
    bool: |truth| Ok(Value::plain(if truth { ffi::IS_TRUE } else { ffi::IS_FALSE }, 0));
    i64: |int| Ok(Value::plain(ffi::IS_LONG, int));
    f64: |float: f64| Ok(Value::plain(ffi::IS_DOUBLE, float.to_bits() as i64));
    &[u8]: Value::string;
    &str: Value::string;
    Vec<u8>: Value::string;
    String: Value::string;
    Array: |array: Array| Ok(array.into());
    Value: Ok;
    &Value: |value: &Value| Ok(value.clone());
}

impl<T: IntoValue> IntoValue for Option<T> {
    #[inline]
    fn into_value(self) -> Result<Value> {
        self.map_or(Ok(Value::null()), T::into_value)
    }
}
