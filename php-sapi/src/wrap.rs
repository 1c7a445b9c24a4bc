//! Puts code of ours around PHP's built-in functions and methods.

use std::cell::Cell;
use std::marker::PhantomData;

use crate::engine::{catch_bailout, global};
use crate::{Bailout, ffi, table};

/// Stands in for the function. It passes on the error of [`Call::proceed`].
pub type Around = &'static dyn Fn(&Call) -> Result<(), Bailout>;

struct Layer {
    around: Around,
    inner: Inner,
}

#[derive(Clone, Copy)]
enum Inner {
    Layer(&'static Layer),
    Original(ffi::zif_handler),
}

thread_local! {
    /// Which of a function's reserved pointers holds its outermost layer.
    static SLOT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// One call of a wrapped function.
pub struct Call {
    pub(crate) frame: *mut ffi::zend_execute_data,
    pub(crate) result: *mut ffi::zval,
    inner: Inner,
}

impl Call {
    /// Runs the function itself.
    pub fn proceed(&self) -> Result<(), Bailout> {
        let Self { frame, result, .. } = *self;
        match self.inner {
            Inner::Layer(&Layer { around, inner }) => around(&Self {
                frame,
                result,
                inner,
            }),
            // SAFETY: a `Call` exists only during the engine's call, with the engine's arguments.
            Inner::Original(handler) => unsafe {
                catch_bailout(|| handler.expect("a built-in has a handler")(frame, result))
            },
        }
    }

    pub fn argument_count(&self) -> u32 {
        // SAFETY: the frame lives as long as the call.
        unsafe { (*self.frame).This.u2.num_args }
    }

    pub fn returned_true(&self) -> bool {
        // SAFETY: the engine initialises the result before the call.
        unsafe { u32::from((*self.result).u1.v.type_) == ffi::IS_TRUE }
    }
}

unsafe extern "C" fn enter(frame: *mut ffi::zend_execute_data, result: *mut ffi::zval) {
    // SAFETY: only `Wrapping::wrap` installs this handler, and it stores a leaked layer beside it.
    // The engine copies both into closures and subclasses. Nothing here needs dropping.
    unsafe {
        let slot = SLOT.get().unwrap_or_default();
        let layer = (*(*frame).func).internal_function.reserved[slot].cast::<Layer>();
        let call = Call {
            frame,
            result,
            inner: Inner::Layer(&*layer),
        };
        if call.proceed().is_err() {
            ffi::_zend_bailout(c"oxphp".as_ptr(), 0);
        }
    }
}

/// Exists only during start-up, before any compiled code can have copied a function's handler.
pub struct Wrapping(PhantomData<*const ()>);

impl Wrapping {
    pub(crate) fn new() -> Self {
        Self(PhantomData)
    }

    /// `name` is in lower case: `function` or `class::method`, which covers the built-in
    /// subclasses too. Returns whether there is such a thing. Later layers go around earlier ones.
    pub fn wrap(&self, name: &str, around: Around) -> bool {
        // SAFETY: `self` proves that this is the engine's thread, during start-up, when these
        // tables hold built-in classes and functions only.
        unsafe {
            let Some((class, method)) = name.split_once("::") else {
                let function = table::find(global!(compiler_globals.function_table), name);
                return function.map(|function| install(function, around)).is_some();
            };
            let classes = global!(compiler_globals.class_table);
            let Some(base) = table::find::<ffi::zend_class_entry>(classes, class) else {
                return false;
            };
            let mut methods: Vec<*mut ffi::zend_function> = table::pointers(classes)
                .filter(|&class| class == base || ffi::instanceof_function_slow(class, base))
                .filter_map(|class| table::find(&raw const (*class).function_table, method))
                .collect();
            // An alias lists its class a second time.
            methods.sort();
            methods.dedup();
            methods.iter().for_each(|&method| install(method, around));
            !methods.is_empty()
        }
    }
}

/// # Safety
/// `function` must be a built-in one, and this the engine's thread.
unsafe fn install(function: *mut ffi::zend_function, around: Around) {
    // SAFETY: as the caller guarantees. The slot is ours alone.
    unsafe {
        let slot = SLOT.get().unwrap_or_else(|| {
            (ffi::zend_get_resource_handle(c"oxphp".as_ptr()).try_into())
                .expect("too many Zend extensions are loaded")
        });
        SLOT.set(Some(slot));
        let function = &mut (*function).internal_function;
        let inner = match function.reserved[slot].cast::<Layer>().as_ref() {
            Some(layer) => Inner::Layer(layer),
            None => Inner::Original(function.handler),
        };
        function.reserved[slot] = Box::into_raw(Box::new(Layer { around, inner })).cast();
        function.handler = Some(enter);
    }
}
