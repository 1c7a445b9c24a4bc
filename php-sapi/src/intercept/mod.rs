//! Puts code of ours around calls of user functions.
//!
//! Compiled code is shared between requests and processes, so it cannot depend on what is
//! registered when. Every function that has attributes, or whose class has, therefore gets a
//! prologue that asks at each call whether to intercept it. Other functions stay as they are.

mod attachment;
mod attributes;
mod coverage;
pub mod observer;

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::{CString, c_char};
use std::ptr::null;

use crate::engine::host;
use crate::extension::{Array, Declarations, Result, Stop, Value, contain, guarded, unless_thrown};
use crate::ffi::{ClassPtr, CodePtr, FramePtr};
use crate::{ffi, table};
pub(crate) use attachment::forget_functions;
pub use attributes::{Attribute, ClassId, Occurrence};
pub use coverage::{Gap, GapKind};

#[derive(Clone, Copy)]
pub struct Interceptor {
    /// It must not call into the engine.
    pub applies: fn(&UserCall) -> bool,
    /// Stands in for the body. Unless it fails, it must have called [`UserCall::proceed`].
    pub run: fn(&UserCall) -> Result<()>,
    /// Sees each class that is linked while armed, and may name a fatal error. It must not call
    /// into the engine.
    pub check_class: fn(ClassId) -> Option<String>,
}

/// One method that is intercepted even without attributes, and while disarmed.
#[derive(Clone, Copy)]
pub struct Watch {
    pub class: &'static str,
    pub method: &'static str,
    /// Whether to intercept this call. It must not call into the engine.
    pub applies: fn() -> bool,
    /// After an intercepted call has returned.
    pub returned: fn(),
}

thread_local! {
    static WATCH: Cell<Option<Watch>> = const { Cell::new(None) };
    static INTERCEPTOR: OnceCell<Interceptor> = const { OnceCell::new() };
    /// Kept here, since the shim reads it just before it bails out.
    static ERROR: RefCell<CString> = RefCell::default();
}

fn interceptor() -> Interceptor {
    INTERCEPTOR.with(|interceptor| *interceptor.get().expect("it has been installed"))
}

impl Interceptor {
    pub fn install(self, _: &Declarations) {
        assert!(INTERCEPTOR.with(|cell| cell.set(self)).is_ok(), "only one");
        let hooks = ffi::ox_intercept_hooks {
            prologue_for: Some(prologue_for),
            applies: Some(applies),
            run: Some(run),
            check_class: Some(check_class),
        };
        // SAFETY: `Declarations` proves the time, and it copies the hooks.
        unsafe { ffi::ox_intercept_startup(&hooks) }
    }
}

impl Watch {
    /// It needs an [`Interceptor`] too.
    pub fn install(self, _: &Declarations) {
        assert!(WATCH.replace(Some(self)).is_none(), "only one");
    }

    /// # Safety
    /// `code` must be that of a function, which has a name, and not of a file.
    unsafe fn on(code: &ffi::zend_op_array) -> Option<Self> {
        // SAFETY: as the caller guarantees.
        let name = unsafe { table::bytes(code.function_name) };
        WATCH.get().filter(|watch| {
            name == watch.method.as_bytes()
                && class_of(code).is_some_and(|class| class.name() == watch.class.as_bytes())
        })
    }
}

/// While disarmed, a prologue asks nothing.
pub fn arm(armed: bool) {
    host();
    // SAFETY: `host` checked the thread.
    unsafe { ffi::ox_arm(armed) }
}

pub fn is_preloading() -> bool {
    host();
    // SAFETY: `host` checked the thread.
    unsafe { ffi::ox_is_preloading() }
}

/// From inside a hook, the address of the intercepted call's frame. That is the one frame of the
/// call that the engine's observers see, and it is open from before the hooks until after them.
pub fn hooked_frame() -> Option<usize> {
    host();
    // SAFETY: `host` checked the thread.
    Some(unsafe { ffi::ox_hooked_frame() }.addr()).filter(|&address| address != 0)
}

/// The class that a method belongs to. A closure that is written inside a method has none.
fn class_of(code: &ffi::zend_op_array) -> Option<ClassId> {
    let kind = code.fn_flags & (ffi::ZEND_ACC_CLOSURE | ffi::ZEND_ACC_FAKE_CLOSURE);
    ClassId::new(code.scope).filter(|_| kind != ffi::ZEND_ACC_CLOSURE)
}

unsafe extern "C" fn prologue_for(code: CodePtr) -> ffi::ox_prologue {
    // SAFETY: the compiler passes a function whose attributes, and those of its class, are complete.
    unsafe {
        let of_class = class_of(&*code).map_or(null(), ClassId::attributes);
        if Watch::on(&*code).is_some() {
            ffi::OX_WATCHING_PROLOGUE
        } else if attributes::has_candidate((*code).attributes)
            || attributes::has_candidate(of_class)
        {
            ffi::OX_ARMED_PROLOGUE
        } else {
            ffi::OX_NO_PROLOGUE
        }
    }
}

unsafe extern "C" fn applies(frame: FramePtr) -> bool {
    let call = UserCall::new(frame, std::ptr::null_mut());
    (interceptor().applies)(&call) || call.watch().is_some_and(|watch| (watch.applies)())
}

unsafe extern "C" fn run(frame: FramePtr, result: *mut ffi::zval) -> bool {
    let call = UserCall::new(frame, result);
    let tell_watch = |()| call.watch().map_or((), |watch| (watch.returned)());
    let outcome = contain(|| (interceptor().run)(&call).map(tell_watch));
    matches!(outcome, Ok(Ok(()) | Err(Stop::Exception)))
}

unsafe extern "C" fn check_class(class: ClassPtr) -> *const c_char {
    let Some(error) = ClassId::new(class).and_then(interceptor().check_class) else {
        return null();
    };
    ERROR.set(CString::new(error.replace('\0', "")).unwrap_or_default());
    ERROR.with_borrow(|error| error.as_ptr())
}

/// One call of a user function, whose parameters have been received.
pub struct UserCall {
    frame: FramePtr,
    /// Null if the body may not run, or has.
    result: Cell<*mut ffi::zval>,
}

impl UserCall {
    fn new(frame: FramePtr, result: *mut ffi::zval) -> Self {
        let result = Cell::new(result);
        Self { frame, result }
    }

    fn code(&self) -> &ffi::zend_op_array {
        // SAFETY: a `UserCall` exists only while its frame does, which is that of a user function.
        unsafe { &(*(*self.frame).func).op_array }
    }

    fn watch(&self) -> Option<Watch> {
        // SAFETY: the function is running.
        unsafe { Watch::on(self.code()) }
    }

    /// The name of the function, or of the method alone.
    pub fn name(&self) -> &[u8] {
        // SAFETY: the running function keeps its name alive.
        unsafe { table::bytes(self.code().function_name) }
    }

    /// The class that declares the method, or takes it from a trait.
    pub fn class(&self) -> Option<ClassId> {
        class_of(self.code())
    }

    /// `function` or `Class::method`.
    pub fn target(&self) -> Vec<u8> {
        match self.class() {
            Some(class) => [class.name(), b"::", self.name()].concat(),
            None => self.name().to_vec(),
        }
    }

    fn object(&self) -> Option<&ffi::zend_object> {
        // SAFETY: the frame keeps `$this` alive.
        unsafe {
            let this = &(*self.frame).This;
            (this.kind() == ffi::IS_OBJECT).then(|| &*this.value.obj)
        }
    }

    /// `static::class`.
    fn called_class(&self) -> Option<ClassId> {
        // SAFETY: without an object, the frame holds a class or null there.
        let without_object = || unsafe { (*self.frame).This.value.ce };
        ClassId::new(self.object().map_or_else(without_object, |this| this.ce))
    }

    /// `spl_object_id($this)` in a method, and otherwise 0.
    pub fn object_id(&self) -> u32 {
        (self.class().and(self.object())).map_or(0, |this| this.handle)
    }

    /// Lends the arguments to `action`, and to whatever keeps the handle meanwhile.
    pub fn lend_arguments<T>(&self, handle: &Arguments, action: impl FnOnce() -> T) -> T {
        handle.0.set(self.frame);
        let result = action();
        handle.0.set(std::ptr::null_mut());
        result
    }

    /// Runs the body, and returns a copy of its result. Panics the second time.
    pub fn proceed(&self) -> Result<Value> {
        let (frame, result) = (self.frame, self.result.take());
        assert!(!result.is_null(), "the body runs once");
        // SAFETY: the frame waits in its prologue, and the shim owns `result` until that goes on.
        unsafe {
            guarded(|| ffi::ox_run_body(frame, result)).and_then(unless_thrown)?;
            Ok(Value::borrow(result).clone())
        }
    }
}

/// Reads a call's arguments on demand, so that a fatal error finds them in the frame alone.
#[derive(Default)]
pub struct Arguments(Cell<FramePtr>);

impl Arguments {
    /// As `func_get_args()`, followed by the named ones that a variadic parameter has collected.
    /// `None` unless they are being lent.
    pub fn list(&self) -> Result<Option<Array>> {
        let frame = self.0.get();
        if frame.is_null() {
            return Ok(None);
        }
        // SAFETY: the frame outlasts the loan.
        Ok(unsafe { Value::made_by(|out| ffi::ox_passed_arguments(out, frame)) }?.into_array())
    }
}

/// The engine's unwinding of a cancelled script, set aside as it is during a `finally` block.
pub struct Unwinding(Value);

impl Unwinding {
    /// `None` if `stop` is anything else.
    pub fn suspend(stop: Stop) -> Option<Self> {
        // SAFETY: it leaves the zval null, or gives it a count of its own.
        let suspend = || unsafe { Value::made_by(|out| _ = ffi::ox_suspend_unwinding(out)) };
        let unwinding = (stop == Stop::Exception).then(suspend)?.ok()?;
        (!unwinding.is_null()).then_some(Self(unwinding))
    }

    /// Takes the place of any exception.
    pub fn resume(self) -> Stop {
        let unwinding = self.0.as_ptr();
        // SAFETY: `self` keeps the object alive.
        let resumed = unsafe { guarded(|| ffi::ox_resume_unwinding(unwinding)) };
        resumed.err().unwrap_or(Stop::Exception)
    }
}
