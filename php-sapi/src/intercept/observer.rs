//! Sees every function call begin and end, through the engine's observer API.

use std::cell::{Cell, OnceCell};
use std::ptr::null_mut;

use super::attachment;
use super::{ClassId, UserCall};
use crate::engine::{bail_out, global, host};
use crate::extension::{Declarations, Result, contain};
use crate::ffi::FramePtr;
use crate::{ffi, table};
pub use attachment::Attachment;

/// A generator begins and ends each time that it is resumed.
#[derive(Clone, Copy)]
pub struct Observer {
    /// Whether a built-in function of this name is shown. Every user function is.
    pub shows_builtin: fn(&[u8]) -> bool,
    /// It may run PHP code unless [`crate::builtin::is_throwing`], and must then catch any exception.
    pub begin: fn(&Frame) -> Result<()>,
    /// Gets [`Frame::address`], and whether a fatal error has cut the call short. It must not call
    /// into the engine. It may also see calls that began while nothing was observed.
    pub end: fn(usize, bool),
}

thread_local! {
    static OBSERVER: OnceCell<Observer> = const { OnceCell::new() };
    static OBSERVING: Cell<bool> = const { Cell::new(false) };
}

fn observer() -> Observer {
    OBSERVER.with(|observer| *observer.get().expect("it has been installed"))
}

impl Observer {
    /// From then on the engine looks for handlers at each call, also while nothing is observed.
    pub fn install(self, _: &Declarations) {
        assert!(OBSERVER.with(|cell| cell.set(self)).is_ok(), "only one");
        // SAFETY: `Declarations` proves the time.
        unsafe { ffi::zend_observer_fcall_register(Some(handlers_for)) }
    }
}

/// Only an installed observer may be switched on, and only while an [`Attachment`] exists.
pub fn observe(on: bool) {
    OBSERVING.set(on);
}

pub fn is_observing() -> bool {
    OBSERVING.get()
}

/// Tells the running fiber from any other that is alive.
pub fn running_fiber() -> usize {
    host();
    // SAFETY: `host` checked the thread.
    unsafe { global!(executor_globals.active_fiber) }.addr()
}

pub(super) const HANDLERS: ffi::zend_observer_fcall_handlers = ffi::zend_observer_fcall_handlers {
    begin: Some(begin),
    end: Some(end),
};

unsafe extern "C" fn handlers_for(frame: FramePtr) -> ffi::zend_observer_fcall_handlers {
    let frame = Frame(frame);
    // A file's top-level code has no name.
    let is_shown = !frame.function().function_name.is_null()
        && (frame.code().is_some() || (observer().shows_builtin)(&frame.name()));
    // SAFETY: the engine asks once for each run-time cache, and is about to run the frame.
    if is_shown && unsafe { attachment::note_function(frame.0) } {
        HANDLERS
    } else {
        Default::default()
    }
}

unsafe extern "C" fn begin(frame: FramePtr) {
    // SAFETY: the engine calls this on its thread, and nothing here needs dropping.
    unsafe {
        if OBSERVING.get() && !ffi::ox_is_skipping_code() && !show_begin(&Frame(frame)) {
            bail_out();
        }
    }
}

/// Returns false after a fatal error.
#[inline(never)]
fn show_begin(frame: &Frame) -> bool {
    contain(|| (observer().begin)(frame)).is_ok()
}

unsafe extern "C" fn end(frame: FramePtr, result: *mut ffi::zval) {
    if OBSERVING.get() {
        let is_cut_short = result.is_null() && !crate::builtin::is_throwing();
        (observer().end)(frame.addr(), is_cut_short);
    }
}

/// One function as called on one class, which decides the attributes that apply.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Callee([usize; 5]);

/// A call that is about to run.
pub struct Frame(FramePtr);

impl Frame {
    /// Unique among the calls under way.
    pub fn address(&self) -> usize {
        self.0.addr()
    }

    /// Only the fields that all functions have may be read.
    fn function(&self) -> &ffi::zend_internal_function {
        // SAFETY: a `Frame` exists only while its frame does, and no function is smaller than this.
        unsafe { &(*(*self.0).func).internal_function }
    }

    fn code(&self) -> Option<&ffi::zend_op_array> {
        let is_builtin = u32::from(self.function().type_) == ffi::ZEND_INTERNAL_FUNCTION;
        // SAFETY: as in `function`, and the type says which member it is.
        (!is_builtin).then(|| unsafe { &(*(*self.0).func).op_array })
    }

    /// For its attributes. `None` for a built-in function.
    pub fn as_call(&self) -> Option<UserCall> {
        self.code().map(|_| UserCall::new(self.0, null_mut()))
    }

    pub fn callee(&self) -> Callee {
        let function = self.function();
        let (name, scope) = (function.function_name.addr(), function.scope.addr());
        // A closure's code may be freed, and another's then be compiled to the same address.
        let (body, line) = (self.code()).map_or((0, 0), |code| {
            (code.opcodes.addr(), code.line_start as usize)
        });
        let called = self.as_call().and_then(|call| call.called_class());
        let called = called.map_or(0, |class| std::ptr::from_ref(class.entry()).addr());
        Callee([name, scope, body, line, called])
    }

    /// Whether it is an anonymous function, and not one made from a named function.
    pub fn is_closure(&self) -> bool {
        let kind = ffi::ZEND_ACC_CLOSURE | ffi::ZEND_ACC_FAKE_CLOSURE;
        self.function().fn_flags & kind == ffi::ZEND_ACC_CLOSURE
    }

    /// `function` or `Class::method`.
    pub fn name(&self) -> Vec<u8> {
        // SAFETY: only a function with a name is shown, and it keeps that alive.
        let name = unsafe { table::bytes(self.function().function_name) };
        ClassId::new(self.function().scope).map_or_else(
            || name.to_vec(),
            |class| [class.shown_name(), b"::", name].concat(),
        )
    }

    /// The file and line that declare a user function.
    pub fn place(&self) -> Option<(&[u8], u32)> {
        let code = self.code()?;
        // SAFETY: the function keeps the name of its file alive.
        Some((unsafe { table::bytes(code.filename) }, code.line_start))
    }
}
