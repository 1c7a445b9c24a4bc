//! Names a built-in class, ours or PHP's.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use super::stop::unless_thrown;
use super::{Result, State, Stop, Value, guarded};
use crate::ffi::ClassPtr;
use crate::{ffi, table};

pub static EXCEPTION: Class = Class::named("Exception");
pub static RUNTIME_EXCEPTION: Class = Class::named("RuntimeException");
pub static LOGIC_EXCEPTION: Class = Class::named("LogicException");
pub static ERROR: Class = Class::named("Error");
pub static TYPE_ERROR: Class = Class::named("TypeError");
pub static VALUE_ERROR: Class = Class::named("ValueError");

/// Belongs in a `static`, where it remembers the look-up.
pub struct Class {
    pub(super) name: &'static str,
    entry: AtomicPtr<ffi::zend_class_entry>,
}

impl Class {
    pub const fn named(name: &'static str) -> Self {
        Self {
            name,
            entry: AtomicPtr::new(null_mut()),
        }
    }

    pub(crate) fn entry(&self) -> ClassPtr {
        let mut entry = self.entry.load(Relaxed);
        if entry.is_null() {
            // A built-in class is never freed.
            entry = table::find_class(self.name.to_ascii_lowercase().as_bytes())
                .unwrap_or_else(|| panic!("{} is not declared yet", self.name));
            self.entry.store(entry, Relaxed);
        }
        entry
    }

    /// A new object. No constructor runs.
    pub fn instantiate(&self) -> Result<Value> {
        let entry = self.entry();
        // SAFETY: for a class that can have no instance, the engine throws and leaves null.
        unsafe { Value::made_by(|out| ffi::ox_instantiate(out, entry)) }.and_then(unless_thrown)
    }

    /// A new object with that state. No constructor runs.
    pub fn instance(&self, state: impl State) -> Result<Value> {
        let object = self.instantiate()?;
        object.set_state(state)?;
        Ok(object)
    }

    /// As `throw`, with properties. `code` need not be a number.
    pub fn throw_with(&self, message: impl AsRef<[u8]>, properties: &[(&str, Value)]) -> Stop {
        let thrown = self.throw(message).catch().and_then(|exception| {
            (properties.iter())
                .try_for_each(|(name, value)| exception.init_property(name, value))?;
            Ok(exception.throw())
        });
        thrown.unwrap_or_else(|stop| stop)
    }

    /// Throws a new exception of this class.
    pub fn throw(&self, message: impl AsRef<[u8]>) -> Stop {
        let (entry, text) = (self.entry(), message.as_ref());
        // SAFETY: it copies the text, and the engine checks that the class is throwable.
        let thrown =
            unsafe { guarded(|| ffi::ox_throw_new(entry, text.as_ptr().cast(), text.len())) };
        thrown.err().unwrap_or(Stop::Exception)
    }
}
