//! One call of a declared function or method.

use std::ffi::{OsStr, c_void};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::{ERROR, FromValue, IntoValue, Result, State, Stop, Value, caught, check, contain};
use crate::ffi;

pub(super) type Body = Box<dyn Fn(&Call, &mut ffi::zval) -> Result<()>>;

/// Each body stores its own result, since moving a value that has just been made stalls the CPU.
pub(super) fn body<T: IntoValue>(run: impl Fn(&Call) -> Result<T> + 'static) -> Body {
    Box::new(move |call, result| {
        // A result that a fatal error has overtaken stays on the heap.
        let value = ManuallyDrop::new(run(call)?.into_value()?);
        check()?;
        // SAFETY: plain reads. The engine passes a null zval, which takes over the value's count.
        (result.value, result.u1) = unsafe { ((*value.as_ptr()).value, (*value.as_ptr()).u1) };
        Ok(())
    })
}

#[repr(transparent)]
pub struct Call(ffi::ox_call);

impl Call {
    /// The argument at `index`, from 0, or its default. Panics if the signature promises no `T`.
    #[inline]
    pub fn arg<'a, T: FromValue<'a>>(&'a self, index: usize) -> T {
        let argument = self.0.arguments[..self.0.count as usize][index];
        // SAFETY: the call's frame keeps its arguments alive and unchanged.
        T::from_value(unsafe { Value::borrow(argument) }).expect("the declared type")
    }

    /// The arguments of a variadic parameter.
    pub fn rest(&self) -> &[Value] {
        // SAFETY: as in `arg`. They lie side by side, and none is passed by reference.
        unsafe { std::slice::from_raw_parts(self.0.rest.cast(), self.0.rest_count as usize) }
    }

    /// `$this`. Panics outside an instance method.
    #[inline]
    pub fn this(&self) -> &Value {
        // SAFETY: the frame keeps the object alive.
        let this = unsafe { Value::borrow(&self.0.this_) };
        assert!(this.object().is_some(), "an instance method");
        this
    }

    /// The state of `$this`. Throws if a subclass has skipped the constructor.
    pub fn state<T: State>(&self) -> Result<&T> {
        (self.this().state()).ok_or_else(|| ERROR.throw("The object's constructor has not run"))
    }

    /// Gives `$this` its state. Throws the second time.
    pub fn construct(&self, state: impl State) -> Result<()> {
        self.this().set_state(state)
    }
}

/// The file and line of the innermost PHP code that runs. The file is null if none does.
pub fn call_site() -> (Value, u32) {
    crate::engine::host();
    let mut file = Value::null();
    // SAFETY: `host` checked the thread. It only reads, and gives the null zval a count of its own.
    let line = unsafe { ffi::ox_call_site(file.as_mut_ptr()) };
    (file, line)
}

/// The main script comes first, if it is a file.
pub fn included_files() -> Result<Vec<PathBuf>> {
    let files = caught(Value::string("get_included_files")?.call(&[]))?.ok();
    let files = (files.iter().filter_map(Value::as_array)).flat_map(|it| it.iter());
    let path = |file: &Value| Some(OsStr::from_bytes(file.as_bytes()?).into());
    Ok(files.filter_map(|(_, file)| path(file)).collect())
}

pub(super) unsafe extern "C" fn run(
    body: *const c_void,
    call: *const ffi::ox_call,
    result: *mut ffi::zval,
) -> bool {
    // SAFETY: `body` was leaked when it was declared, and `Call` is transparent.
    let (body, call) = unsafe { (&*body.cast::<Body>(), &*call.cast::<Call>()) };
    // SAFETY: nothing else uses the result during the call.
    let outcome = contain(|| body(call, unsafe { &mut *result }));
    matches!(outcome, Ok(Ok(()) | Err(Stop::Exception)))
}
