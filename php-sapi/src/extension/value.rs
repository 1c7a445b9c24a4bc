//! A PHP value that Rust owns.

use std::mem::ManuallyDrop;

use super::stop::unless_thrown;
use super::{Array, Class, IntoValue, Key, Result, Stop, TYPE_ERROR, guarded};
use crate::ffi::{ObjectPtr, StringPtr};
use crate::{ffi, table};

/// A zval, and never a PHP reference. Dropping it may run a destructor.
#[repr(transparent)]
pub struct Value(ffi::zval);

impl Value {
    pub const fn null() -> Self {
        Self::plain(ffi::IS_NULL, 0)
    }

    #[inline]
    pub fn string(bytes: impl AsRef<[u8]>) -> Result<Self> {
        let bytes = bytes.as_ref();
        // SAFETY: it copies the slice.
        unsafe { Self::made_by(|out| ffi::ox_string(out, bytes.as_ptr().cast(), bytes.len())) }
    }

    /// One that holds no count.
    #[inline]
    pub(super) const fn plain(type_: u32, bits: i64) -> Self {
        // SAFETY: a zval is plain data.
        let mut zval: ffi::zval = unsafe { std::mem::zeroed() };
        (zval.value.lval, zval.u1.type_info) = (bits, type_);
        Self(zval)
    }

    /// Another reference to a string of the engine's.
    ///
    /// # Safety
    /// The string must be valid.
    pub(super) unsafe fn of_string(string: StringPtr) -> Self {
        let mut value = Self::null();
        // SAFETY: as the caller guarantees.
        unsafe { ffi::ox_share_string(value.as_mut_ptr(), string) };
        value
    }

    /// # Safety
    /// As for `guarded`. `make` must leave its zval null or give it a value of its own.
    #[inline]
    pub(crate) unsafe fn made_by(make: impl FnOnce(*mut ffi::zval) + Copy) -> Result<Self> {
        // After a bailout the zval may be half made, and is left alone.
        let mut value = ManuallyDrop::new(Self::null());
        let out = value.as_mut_ptr();
        // SAFETY: the caller vouches for `make`.
        unsafe { guarded(|| make(out)) }?;
        Ok(ManuallyDrop::into_inner(value))
    }

    /// Looks through a reference.
    ///
    /// # Safety
    /// The zval must be valid, and stay unchanged for `'a`.
    #[inline]
    pub(crate) unsafe fn borrow<'a>(zval: *const ffi::zval) -> &'a Self {
        // SAFETY: the type says which member is valid, and `Self` is transparent.
        unsafe {
            &*match (*zval).kind() {
                ffi::IS_REFERENCE => &raw const (*(*zval).value.ref_).val,
                ffi::IS_INDIRECT => (*zval).value.zv,
                _ => zval,
            }
            .cast()
        }
    }

    /// For engine functions that only read, though their parameter is not `const`.
    pub(crate) fn as_ptr(&self) -> *mut ffi::zval {
        std::ptr::from_ref(self).cast_mut().cast()
    }

    pub(crate) fn as_mut_ptr(&mut self) -> *mut ffi::zval {
        std::ptr::from_mut(self).cast()
    }

    /// Puts this value into a zval of the engine's, and returns what was there, which may be a PHP
    /// reference. The zval keeps whatever else the engine stores in it.
    ///
    /// # Safety
    /// `slot` must be a valid zval that owns its value.
    pub(crate) unsafe fn swap_into(mut self, slot: *mut ffi::zval) -> Self {
        let own = self.as_mut_ptr();
        // SAFETY: as the caller guarantees. The two exchange their counts.
        unsafe {
            std::ptr::swap(&raw mut (*slot).value, &raw mut (*own).value);
            std::ptr::swap(&raw mut (*slot).u1, &raw mut (*own).u1);
        }
        self
    }

    /// Such as `IS_LONG`.
    #[inline]
    pub(super) fn kind(&self) -> u32 {
        self.0.kind()
    }

    /// The member that goes with this type is valid in the result.
    #[inline]
    fn if_kind(&self, kind: u32) -> Option<ffi::zend_value> {
        (self.kind() == kind).then_some(self.0.value)
    }

    pub fn is_null(&self) -> bool {
        self.kind() == ffi::IS_NULL
    }

    #[inline]
    pub fn as_bool(&self) -> Option<bool> {
        matches!(self.kind(), ffi::IS_TRUE | ffi::IS_FALSE).then(|| self.kind() == ffi::IS_TRUE)
    }

    #[inline]
    pub fn as_int(&self) -> Option<i64> {
        // SAFETY: the type says which member is valid. So it does below.
        Some(unsafe { self.if_kind(ffi::IS_LONG)?.lval })
    }

    pub fn as_float(&self) -> Option<f64> {
        // SAFETY: as above.
        Some(unsafe { self.if_kind(ffi::IS_DOUBLE)?.dval })
    }

    #[inline]
    pub fn as_bytes(&self) -> Option<&[u8]> {
        // SAFETY: as above, and `self` keeps the string alive.
        Some(unsafe { table::bytes(self.if_kind(ffi::IS_STRING)?.str_) })
    }

    pub fn as_array(&self) -> Option<&Array> {
        // SAFETY: `Array` is a transparent wrapper for a value that is an array.
        (self.kind() == ffi::IS_ARRAY).then(|| unsafe { &*std::ptr::from_ref(self).cast() })
    }

    pub(crate) fn object(&self) -> Option<ObjectPtr> {
        // SAFETY: the type says which member is valid.
        Some(unsafe { self.if_kind(ffi::IS_OBJECT)?.obj })
    }

    /// For the keys that `Array::iter` gives. Anything but an integer or a string is `""`.
    pub fn as_key(&self) -> Key<'_> {
        let name = || Key::Name(self.as_bytes().unwrap_or_default());
        self.as_int().map_or_else(name, Key::Index)
    }

    pub fn into_array(self) -> Option<Array> {
        (self.kind() == ffi::IS_ARRAY).then(|| Array(self))
    }

    pub fn is_instance_of(&self, class: &Class) -> bool {
        // SAFETY: it only reads.
        unsafe { ffi::ox_is_instance(self.as_ptr(), class.entry()) }
    }

    /// For a class whose extension may not be loaded. `name` is in lower case.
    pub fn is_instance_of_named(&self, name: &str) -> bool {
        let class = table::find_class(name.as_bytes());
        // SAFETY: it only reads.
        class.is_some_and(|class| unsafe { ffi::ox_is_instance(self.as_ptr(), class) })
    }

    /// What tells one array, object or resource from another while both live.
    pub fn address(&self) -> Option<usize> {
        let has_one = matches!(
            self.kind(),
            ffi::IS_ARRAY | ffi::IS_OBJECT | ffi::IS_RESOURCE
        );
        // SAFETY: these types hold a pointer.
        has_one.then(|| unsafe { (*self.as_ptr()).value.ptr as usize })
    }

    /// As `===`, except that an array equals only its unchanged copies. It runs no PHP code.
    pub fn is_same(&self, other: &Self) -> bool {
        match (self.address(), other.address()) {
            // SAFETY: comparing scalars only reads.
            (None, None) => unsafe { ffi::zend_is_identical(self.as_ptr(), other.as_ptr()) },
            (left, right) => left == right,
        }
    }

    /// Calls a callable. One that is kept for later should go through `to_closure`.
    pub fn call(&self, arguments: &[Value]) -> Result<Value> {
        let (first, count) = raw_parts(arguments);
        // SAFETY: the engine copies the arguments, and throws if `self` is not callable.
        unsafe { Self::made_by(|out| ffi::ox_call_value(out, self.as_ptr(), first, count)) }
            .and_then(unless_thrown)
    }

    /// Calls a callable that may take `argument` by reference. Its changes stay if it throws.
    pub fn call_with_reference(&self, argument: &mut Value) -> Result<Value> {
        let argument = argument.as_mut_ptr();
        // SAFETY: as in `call`. The shim leaves null or a value of its own in `argument`.
        unsafe { Self::made_by(|out| ffi::ox_call_with_reference(out, self.as_ptr(), argument)) }
            .and_then(unless_thrown)
    }

    /// As messages show it. `None` for anything but an object.
    pub fn class_name(&self) -> Option<&[u8]> {
        // SAFETY: the object keeps its class alive, and that its name.
        (self.object()).map(|object| unsafe { table::shown((*(*object).ce).name) })
    }

    /// Calls a method whatever its visibility, or a subclass's override of it.
    pub fn call_method(&self, name: &str, arguments: &[Value]) -> Result<Value> {
        self.require_object()?;
        let (first, count) = raw_parts(arguments);
        let (object, text) = (self.as_ptr(), name.as_ptr().cast());
        // SAFETY: `self` is an object, and the engine copies the arguments.
        unsafe {
            Self::made_by(|out| ffi::ox_call_method(out, object, text, name.len(), first, count))
        }
        .and_then(unless_thrown)
    }

    /// Resolves a callable in the caller's scope, so that a private method stays callable.
    pub fn to_closure(&self) -> Result<Value> {
        // SAFETY: the engine throws if `self` is not callable.
        unsafe { Self::made_by(|out| ffi::ox_to_closure(out, self.as_ptr())) }
            .and_then(unless_thrown)
    }

    /// Sets a property from inside its class, so also a readonly one for the first time.
    pub fn init_property(&self, name: &str, value: impl IntoValue) -> Result<()> {
        let (object, value) = (self.require_object()?, value.into_value()?);
        let (text, value) = (name.as_ptr().cast(), value.as_ptr());
        // SAFETY: `self` keeps the object alive, and the engine copies the name and the value.
        unsafe {
            guarded(|| ffi::zend_update_property((*object).ce, object, text, name.len(), value))
        }
        .and_then(unless_thrown)
    }

    /// Whether anything else holds this object too.
    pub fn is_shared(&self) -> bool {
        // SAFETY: `self` keeps the object alive.
        (self.object()).is_some_and(|object| unsafe { (*object).gc.refcount } > 1)
    }

    /// Throws this object.
    pub fn throw(&self) -> Stop {
        // SAFETY: `self` is an object, and the engine checks that it is throwable.
        (self.require_object())
            .and_then(|_| unsafe { guarded(|| ffi::ox_throw(self.as_ptr())) })
            .err()
            .unwrap_or(Stop::Exception)
    }

    fn require_object(&self) -> Result<ObjectPtr> {
        (self.object()).ok_or_else(|| TYPE_ERROR.throw("An object was expected"))
    }
}

fn raw_parts(values: &[Value]) -> (*mut ffi::zval, u32) {
    (values.as_ptr().cast_mut().cast(), values.len() as u32)
}

impl Default for Value {
    fn default() -> Self {
        Self::null()
    }
}

impl Clone for Value {
    fn clone(&self) -> Self {
        let mut copy = Self::null();
        // SAFETY: with a flag the value has a count. The flags of a frame's `$this` lie above those
        // two bytes, and are left behind.
        unsafe {
            (copy.0.value, copy.0.u1.type_info) = (self.0.value, self.0.u1.type_info & 0xffff);
            if copy.0.u1.v.type_flags != 0 {
                (*copy.0.value.counted).gc.refcount += 1;
            }
        }
        copy
    }
}

impl Drop for Value {
    fn drop(&mut self) {
        let zval = self.as_mut_ptr();
        // SAFETY: a plain read.
        if unsafe { (*zval).u1.v.type_flags } == 0 {
            return;
        }
        // SAFETY: `self` owns one count. Freeing a string runs nothing; anything else stays on
        // the heap after a fatal error, as the engine's own values do.
        unsafe {
            if self.kind() == ffi::IS_STRING {
                ffi::ox_release(zval);
            } else {
                let _ = guarded(|| ffi::ox_release(zval));
            }
        }
    }
}
