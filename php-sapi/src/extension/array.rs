//! A PHP array, copied on write as in PHP.

use std::ffi::c_char;

use super::{ERROR, IntoValue, Result, Value, guarded};
use crate::{ffi, table};

#[derive(Clone)]
#[repr(transparent)]
pub struct Array(pub(super) Value);

/// As in PHP, a name such as `"7"` is the index 7.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Key<'a> {
    Index(i64),
    Name(&'a [u8]),
}

impl Key<'_> {
    fn raw_parts(self) -> (*const c_char, usize, i64) {
        match self {
            Self::Index(index) => (std::ptr::null(), 0, index),
            // Looking for a number, the engine reads the terminator of these two.
            Self::Name(b"") => (c"".as_ptr(), 0, 0),
            Self::Name(b"-") => (c"-".as_ptr(), 1, 0),
            Self::Name(name) => (name.as_ptr().cast(), name.len(), 0),
        }
    }
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Key<'a> {
    fn from(name: &'a T) -> Self {
        Self::Name(name.as_ref())
    }
}

impl Array {
    /// Allocates nothing.
    pub fn new() -> Self {
        let mut value = Value::null();
        // SAFETY: it points the zval at the engine's constant empty array.
        unsafe { ffi::ox_empty_array(value.as_mut_ptr()) };
        Self(value)
    }

    /// With the keys 0, 1 and so on.
    pub fn list(values: impl IntoIterator<Item: IntoValue>) -> Result<Self> {
        let mut list = Self::new();
        values.into_iter().try_for_each(|value| list.push(value))?;
        Ok(list)
    }

    /// Of two values under one name, the later one stays.
    pub fn named(
        pairs: impl IntoIterator<Item = (impl AsRef<[u8]>, impl IntoValue)>,
    ) -> Result<Self> {
        let mut array = Self::new();
        for (name, value) in pairs {
            array.set(&name, value)?;
        }
        Ok(array)
    }

    pub fn as_value(&self) -> &Value {
        &self.0
    }

    fn table(&self) -> *const ffi::HashTable {
        // SAFETY: the value is an array.
        unsafe { (*self.0.as_ptr()).value.arr }
    }

    pub fn len(&self) -> usize {
        // SAFETY: `self` keeps the table alive.
        unsafe { (*self.table()).nNumOfElements as usize }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get<'k>(&self, key: impl Into<Key<'k>>) -> Option<&Value> {
        let (name, len, index) = key.into().raw_parts();
        // SAFETY: a look-up, whose result the array keeps alive.
        unsafe {
            let found = ffi::ox_array_find(self.0.as_ptr(), name, len, index);
            (!found.is_null()).then(|| Value::borrow(found))
        }
    }

    /// Keys, which are integers or strings, and values.
    pub fn iter(&self) -> impl Iterator<Item = (Value, &Value)> {
        // SAFETY: the array keeps its keys and values alive, and is copied before any change.
        unsafe {
            table::entries(self.table()).map(|((name, index), value)| {
                let key = match name.is_null() {
                    true => Value::plain(ffi::IS_LONG, index as i64),
                    false => Value::of_string(name),
                };
                (key, Value::borrow(value))
            })
        }
    }

    /// The element under `key`, which starts as null.
    pub fn entry<'k>(&mut self, key: impl Into<Key<'k>>) -> Result<Slot<'_>> {
        let (array, (name, len, index)) = (self.0.as_mut_ptr(), key.into().raw_parts());
        // SAFETY: the shim unshares the array first, so the slot is as exclusive as `self`.
        unsafe {
            Ok(Slot(&mut *guarded(|| {
                ffi::ox_array_slot(array, name, len, index)
            })?))
        }
    }

    /// A new last element, which starts as null. `None` if the highest index is taken.
    pub fn append(&mut self) -> Result<Option<Slot<'_>>> {
        let array = self.0.as_mut_ptr();
        // SAFETY: as in `entry`.
        unsafe { Ok(guarded(|| ffi::ox_array_append(array))?.as_mut().map(Slot)) }
    }

    /// Returns the old value, or null, so that the caller chooses when its destructor runs.
    pub fn set<'k>(&mut self, key: impl Into<Key<'k>>, value: impl IntoValue) -> Result<Value> {
        let value = value.into_value()?;
        Ok(self.entry(key)?.replace(value))
    }

    pub fn push(&mut self, value: impl IntoValue) -> Result<()> {
        let value = value.into_value()?;
        let mut slot =
            (self.append()?).ok_or_else(|| ERROR.throw("The array has no next index"))?;
        slot.replace(value);
        Ok(())
    }

    /// Returns the old value as `set` does.
    pub fn remove<'k>(&mut self, key: impl Into<Key<'k>>) -> Result<Value> {
        let key = key.into();
        if self.get(key).is_none() {
            return Ok(Value::null());
        }
        let old = self.set(key, ())?;
        let (array, (name, len, index)) = (self.0.as_mut_ptr(), key.raw_parts());
        // SAFETY: the shim unshares the array first.
        unsafe { guarded(|| ffi::ox_array_remove(array, name, len, index)) }?;
        Ok(old)
    }
}

/// An element. It is no `&mut Value`, because the array keeps a link of its own in each zval.
pub struct Slot<'a>(&'a mut ffi::zval);

impl Slot<'_> {
    /// Returns the old value.
    pub fn replace(&mut self, value: Value) -> Value {
        // SAFETY: the array owns its elements, and has been unshared.
        let value = unsafe { value.swap_into(self.0) };
        if value.kind() != ffi::IS_REFERENCE {
            return value;
        }
        // SAFETY: `value` keeps the reference alive for the copy.
        unsafe { Value::borrow(value.as_ptr()) }.clone()
    }

    /// Changes the element as an array. Anything else that it holds gives way to an empty one.
    pub fn edit_array<T>(&mut self, edit: impl FnOnce(&mut Array) -> T) -> T {
        let mut array = self.replace(Value::null()).into_array().unwrap_or_default();
        let result = edit(&mut array);
        self.replace(array.into());
        result
    }
}

impl Default for Array {
    fn default() -> Self {
        Self::new()
    }
}

impl From<Array> for Value {
    fn from(array: Array) -> Self {
        array.0
    }
}
