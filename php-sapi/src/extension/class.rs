//! Names a built-in class, ours or PHP's.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use super::stop::unless_thrown;
use super::{Result, State, Stop, Value, guarded};
use crate::engine::host;
use crate::ffi;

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

    pub(crate) fn entry(&self) -> *mut ffi::zend_class_entry {
        let mut entry = self.entry.load(Relaxed);
        if entry.is_null() {
            host();
            let key = self.name.to_ascii_lowercase();
            // SAFETY: a look-up on the engine's thread. A built-in class is never freed.
            entry = unsafe { ffi::ox_find_class(key.as_ptr().cast(), key.len()) };
            assert!(!entry.is_null(), "{} is not declared yet", self.name);
            self.entry.store(entry, Relaxed);
        }
        entry
    }

    /// A new object. No constructor runs.
    pub fn instantiate(&self) -> Result<Value> {
        // SAFETY: the entry is a class.
        unsafe { instantiate(self.entry()) }
    }

    /// A new object with that state. No constructor runs.
    pub fn instance(&self, state: impl State) -> Result<Value> {
        let object = self.instantiate()?;
        object.set_state(state)?;
        Ok(object)
    }

    /// As `throw`, with a code, which need not be a number.
    pub fn throw_with_code(&self, message: impl AsRef<[u8]>, code: &Value) -> Stop {
        let thrown = self.throw(message).catch().and_then(|exception| {
            // SAFETY: what has been caught is an exception, and the engine copies the code.
            unsafe { guarded(|| ffi::ox_set_exception_code(exception.as_ptr(), code.as_ptr())) }?;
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

/// # Safety
/// `entry` must be a live class.
pub(super) unsafe fn instantiate(entry: *mut ffi::zend_class_entry) -> Result<Value> {
    // SAFETY: for a class that can have no instance, the engine throws and leaves null.
    unsafe { Value::made_by(|out| ffi::ox_instantiate(out, entry)) }.and_then(unless_thrown)
}
