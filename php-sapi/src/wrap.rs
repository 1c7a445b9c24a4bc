//! Puts code of ours around PHP's built-in functions and methods.

mod objects;
mod values;

use std::cell::Cell;
use std::marker::PhantomData;

use crate::engine::{bail_out, catch_bailout, global};
use crate::ffi::{ClassPtr, FramePtr};
use crate::{Bailout, ffi, table};
pub(crate) use objects::object_zval;
pub use objects::{Proceed, Watcher};

/// Stands in for the function. It passes on the error of [`WrappedCall::proceed`].
pub type Around = &'static dyn Fn(&WrappedCall) -> Proceeded;
type Proceeded = Result<(), Bailout>;

/// Says whether a layer is needed now. A call that no layer needs costs little more than this.
pub type Gate = fn() -> bool;

struct Layer {
    gate: Option<Gate>,
    around: Around,
    inner: Inner,
}

#[derive(Clone, Copy)]
enum Inner {
    Layer(&'static Layer),
    Original(ffi::zif_handler),
}

impl Inner {
    fn past_closed_gates(mut self) -> Self {
        while let Self::Layer(layer) = self
            && layer.gate.is_some_and(|is_open| !is_open())
        {
            self = layer.inner;
        }
        self
    }
}

thread_local! {
    /// Which of a function's reserved pointers holds its outermost layer.
    static SLOT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// One call of a wrapped function.
pub struct WrappedCall {
    pub(crate) frame: FramePtr,
    pub(crate) result: *mut ffi::zval,
    inner: Inner,
}

impl WrappedCall {
    /// Runs the function itself. If that fails, its arguments and `$this` may have been freed.
    pub fn proceed(&self) -> Result<(), Bailout> {
        let Self { frame, result, .. } = *self;
        match self.inner.past_closed_gates() {
            Inner::Layer(&Layer { around, inner, .. }) => around(&Self {
                frame,
                result,
                inner,
            }),
            // SAFETY: a `WrappedCall` exists only during the engine's call, with the engine's arguments.
            Inner::Original(handler) => unsafe {
                catch_bailout(|| handler.expect("a built-in has a handler")(frame, result))
            },
        }
    }

    pub fn argument_count(&self) -> u32 {
        // SAFETY: the frame lives as long as the call.
        unsafe { (*self.frame).This.u2.num_args }
    }
}

unsafe extern "C" fn enter(frame: FramePtr, result: *mut ffi::zval) {
    // SAFETY: only `Wrapping::wrap` installs this handler, and it stores a leaked layer beside it.
    // The engine copies both into closures and subclasses. Nothing here needs dropping.
    unsafe {
        let slot = SLOT.get().unwrap_or_default();
        let layer = (*(*frame).func).internal_function.reserved[slot].cast::<Layer>();
        let (around, inner) = match Inner::Layer(&*layer).past_closed_gates() {
            Inner::Layer(layer) => (layer.around, layer.inner),
            Inner::Original(handler) => {
                return handler.expect("a built-in has a handler")(frame, result);
            }
        };
        let call = WrappedCall {
            frame,
            result,
            inner,
        };
        if around(&call).is_err() {
            bail_out();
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
    pub fn wrap(&self, name: &str, around: impl Fn(&WrappedCall) -> Proceeded + 'static) -> bool {
        self.add_layer(name, None, Box::leak(Box::new(around)))
    }

    /// As `wrap`, for the calls during which the gate is open.
    pub fn wrap_when(
        &self,
        name: &str,
        gate: Gate,
        around: impl Fn(&WrappedCall) -> Proceeded + 'static,
    ) -> bool {
        self.add_layer(name, Some(gate), Box::leak(Box::new(around)))
    }

    /// The names that `wrap` takes for the methods of `class::`, or for the functions with a prefix.
    pub fn names_starting_with(&self, prefix: &str) -> Vec<String> {
        // SAFETY: as in `add_layer`. Every key of these tables is a string.
        unsafe {
            let keys = |functions| {
                table::buckets(functions)
                    .map(|entry| String::from_utf8_lossy(table::bytes(entry.key)))
            };
            let Some(class) = prefix.strip_suffix("::") else {
                let all = keys(global!(compiler_globals.function_table));
                let matching = all.filter(|name| name.starts_with(prefix));
                return matching.map(String::from).collect();
            };
            (family(class).into_iter())
                .flat_map(|class| keys(&raw const (*class).function_table))
                .map(|method| format!("{prefix}{method}"))
                .collect::<std::collections::BTreeSet<_>>()
                .into_iter()
                .collect()
        }
    }

    fn add_layer(&self, name: &str, gate: Option<Gate>, around: Around) -> bool {
        let install = |function| {
            // SAFETY: it is called below, for built-in functions.
            unsafe { set_layer(function, new_layer(function, gate, around)) }
        };
        // SAFETY: `self` proves that this is the engine's thread, during start-up, when these
        // tables hold built-in classes and functions only.
        unsafe {
            let Some((class, method)) = name.split_once("::") else {
                let function = table::find(global!(compiler_globals.function_table), name);
                return function.map(install).is_some();
            };
            let methods: Vec<*mut ffi::zend_function> = (family(class).into_iter())
                .filter_map(|class| table::find(&raw const (*class).function_table, method))
                .collect();
            methods.iter().for_each(|&method| install(method));
            !methods.is_empty()
        }
    }
}

/// A built-in class and its built-in subclasses.
///
/// # Safety
/// The engine must be starting, on this thread.
unsafe fn family(name: &str) -> Vec<ClassPtr> {
    // SAFETY: as the caller guarantees.
    unsafe {
        let classes = global!(compiler_globals.class_table);
        let Some(base) = table::find::<ffi::zend_class_entry>(classes, name) else {
            return Vec::new();
        };
        let mut family: Vec<_> = table::pointers(classes)
            .filter(|&class| class == base || ffi::instanceof_function_slow(class, base))
            .collect();
        // An alias lists its class a second time.
        family.sort();
        family.dedup();
        family
    }
}

fn slot() -> usize {
    let slot = SLOT.get().unwrap_or_else(|| {
        // SAFETY: it only counts.
        (unsafe { ffi::zend_get_resource_handle(c"oxphp".as_ptr()) }.try_into())
            .expect("too many Zend extensions are loaded")
    });
    SLOT.set(Some(slot));
    slot
}

/// # Safety
/// `function` must be a built-in one, and this the engine's thread.
unsafe fn new_layer(
    function: *mut ffi::zend_function,
    gate: Option<Gate>,
    around: Around,
) -> &'static Layer {
    // SAFETY: as the caller guarantees. The slot is ours alone.
    let inner = unsafe {
        let function = &(*function).internal_function;
        match function.reserved[slot()].cast::<Layer>().as_ref() {
            Some(layer) => Inner::Layer(layer),
            None => Inner::Original(function.handler),
        }
    };
    Box::leak(Box::new(Layer {
        gate,
        around,
        inner,
    }))
}

/// # Safety
/// As for `new_layer`, which must have made `layer` for a function with the same handler.
unsafe fn set_layer(function: *mut ffi::zend_function, layer: &'static Layer) {
    // SAFETY: as the caller guarantees.
    let function = unsafe { &mut (*function).internal_function };
    function.reserved[slot()] = std::ptr::from_ref(layer).cast_mut().cast();
    function.handler = Some(enter);
    crate::compat::require_frame(function);
}
