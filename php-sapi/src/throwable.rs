//! Reading an exception without running any PHP code, so also while it is on its way.

use std::io::Write;
use std::marker::PhantomData;

use crate::engine::{global, host};
use crate::extension::{Array, Value};
use crate::ffi::ObjectPtr;
use crate::{ffi, table};

#[derive(Clone, Copy)]
pub struct Throwable<'a>(ObjectPtr, PhantomData<&'a Value>);

impl<'a> Throwable<'a> {
    pub fn of(value: &'a Value) -> Option<Self> {
        // SAFETY: the value keeps its object alive.
        unsafe { Self::of_object(value.object()?) }
    }

    /// `None` for anything else, such as the object with which the engine unwinds for `exit`.
    ///
    /// # Safety
    /// The object must be null, or stay alive and unchanged for `'a`.
    pub(crate) unsafe fn of_object(object: ObjectPtr) -> Option<Self> {
        // SAFETY: as the caller guarantees.
        unsafe { ffi::instanceof_function_slow(object.as_ref()?.ce, ffi::zend_ce_throwable) }
            .then_some(Self(object, PhantomData))
    }

    /// Shows `read` the exception that is being thrown. It must not call into the engine.
    pub fn with_pending<T>(read: impl FnOnce(Throwable) -> T) -> Option<T> {
        host();
        // SAFETY: `host` checked the thread, and the engine holds the object meanwhile.
        unsafe { Throwable::of_object(global!(executor_globals.exception)) }.map(read)
    }

    pub fn class(self) -> &'a [u8] {
        // SAFETY: a class outlives its objects.
        unsafe { table::shown((*(*self.0).ce).name) }
    }

    fn property(self, name: &str) -> &'a Value {
        // SAFETY: `Exception` and `Error` declare each name that is asked for here, and its offset
        // counts from the start of the object.
        unsafe {
            let declared = &raw const (*ffi::zend_get_exception_base(self.0)).properties_info;
            let property = table::find::<ffi::zend_property_info>(declared, name);
            let offset = (*property.expect("it is declared")).offset;
            Value::borrow(self.0.byte_add(offset as usize).cast())
        }
    }

    pub fn message(self) -> &'a [u8] {
        self.property("message").as_bytes().unwrap_or_default()
    }

    pub fn file(self) -> &'a [u8] {
        self.property("file").as_bytes().unwrap_or_default()
    }

    pub fn line(self) -> i64 {
        self.property("line").as_int().unwrap_or(0)
    }

    /// As `getTraceAsString()`, without any arguments.
    pub fn trace(self) -> Vec<u8> {
        let frames = self.property("trace").as_array();
        let frames = frames.into_iter().flat_map(Array::iter);
        let (mut out, mut count) = (Vec::new(), 0);
        for frame in frames.filter_map(|(_, frame)| frame.as_array()) {
            let text = |key| frame.get(key).and_then(Value::as_bytes).unwrap_or_default();
            let _ = write!(out, "#{count} ");
            out.extend(text("file"));
            let _ = match frame.get("line").and_then(Value::as_int) {
                Some(line) => write!(out, "({line}): "),
                None => write!(out, "[internal function]: "),
            };
            out.extend([text("class"), text("type"), text("function"), b"()\n"].concat());
            count += 1;
        }
        let _ = write!(out, "#{count} {{main}}");
        out
    }
}

/// From now on, [`crate::Runtime::exception_escaped`] hears of what no `catch` has taken.
pub fn watch_escapes() {
    unsafe extern "C" fn escaped(exception: ObjectPtr) {
        // SAFETY: the shim passes the engine's exception, and the host does not call back into it.
        if let Some(exception) = unsafe { Throwable::of_object(exception) } {
            host().runtime().exception_escaped(exception);
        }
    }
    host();
    // SAFETY: `host` checked the thread.
    unsafe { ffi::ox_on_escape = Some(escaped) };
}
