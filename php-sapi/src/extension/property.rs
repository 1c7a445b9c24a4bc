//! Properties, for classes that cannot have a state because their parent makes their objects.

use super::{Class, Declarations, IntoValue, Result, Value, guarded};
use crate::ffi::{self, ObjectPtr};

impl Declarations {
    /// A private one that starts as `[]`. Declare it before any subclass.
    pub fn array_property(&self, class: &Class, name: &str) {
        let mut empty = super::Array::new().0;
        let (text, flags) = (name.as_ptr().cast(), ffi::ZEND_ACC_PRIVATE as i32);
        // SAFETY: `self` proves that this is start-up. The empty array is a constant.
        unsafe {
            ffi::zend_declare_property(class.entry(), text, name.len(), empty.as_mut_ptr(), flags)
        }
    }
}

impl Class {
    fn object_of(&self, object: &Value) -> ObjectPtr {
        (object.object().filter(|_| object.is_instance_of(self))).expect("an instance")
    }

    /// Reads as this class's own code would. Panics unless `object` is an instance.
    pub fn property(&self, object: &Value, name: &str) -> Result<Value> {
        let (class, object, text) = (self.entry(), self.object_of(object), name.as_ptr().cast());
        // SAFETY: the result is either in `out` already, or borrowed and then copied there.
        unsafe {
            Value::made_by(|out| {
                let found = ffi::zend_read_property(class, object, text, name.len(), true, out);
                if found != out {
                    let found = Value::borrow(found).as_ptr();
                    ((*out).value, (*out).u1) = ((*found).value, (*found).u1);
                    ffi::ox_add_ref(out);
                }
            })
        }
    }

    /// The counterpart of `property`.
    pub fn set_property(&self, object: &Value, name: &str, value: impl IntoValue) -> Result<()> {
        let (class, object, text) = (self.entry(), self.object_of(object), name.as_ptr().cast());
        let value = value.into_value()?;
        let new = value.as_ptr();
        // SAFETY: the engine takes a count of its own.
        unsafe { guarded(|| ffi::zend_update_property(class, object, text, name.len(), new)) }
    }
}
