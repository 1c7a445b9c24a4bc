//! Error and exception handlers with their stacks. Each request works on a copy of the baseline,
//! and one that finishes with handlers of its own leaves those as the new baseline.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;

use super::{Part, release, share};
use crate::engine::global;
use crate::ffi;
use crate::wrap::{WrappedCall, Wrapping};

/// An application that sets a handler in each request, and never restores it, would otherwise
/// make the stacks grow for ever.
const MAX_KEPT_DEPTH: usize = 16;

/// Each stack from its bottom, with the current handler last.
#[derive(Default)]
struct Handlers {
    levels: Vec<c_int>,
    errors: Vec<ffi::zval>,
    exceptions: Vec<ffi::zval>,
}

thread_local! {
    static BASELINE: RefCell<Handlers> = RefCell::default();
    static CHANGED: Cell<bool> = const { Cell::new(false) };
}

unsafe fn elements<'a, T>(stack: *const ffi::zend_stack) -> &'a mut [T] {
    // SAFETY: the callers name the stack's element type, and do not push while they use this.
    unsafe {
        match (*stack).top as usize {
            0 => &mut [],
            len => std::slice::from_raw_parts_mut((*stack).elements.cast(), len),
        }
    }
}

unsafe fn read<T: Copy>(stack: *const ffi::zend_stack, current: T, copy: fn(T) -> T) -> Vec<T> {
    // SAFETY: the caller names the stack's element type.
    let below = unsafe { elements::<T>(stack) };
    let kept = &below[below.len().saturating_sub(MAX_KEPT_DEPTH)..];
    kept.iter().copied().chain([current]).map(copy).collect()
}

unsafe fn fill<T: Copy>(stack: *mut ffi::zend_stack, current: *mut T, all: &[T], copy: fn(T) -> T) {
    // SAFETY: the caller passes a blank stack, and the global that goes with it.
    unsafe {
        ffi::zend_stack_init(stack, size_of::<T>() as c_int);
        if let Some((&last, below)) = all.split_last() {
            for &element in below {
                ffi::zend_stack_push(stack, std::ptr::from_ref(&copy(element)).cast());
            }
            *current = copy(last);
        }
    }
}

fn shared(handler: ffi::zval) -> ffi::zval {
    // SAFETY: this module passes only live handlers, on the engine's thread.
    unsafe { share(handler) }
}

/// Whether the request has set or restored a handler. The handlers themselves are among the fields.
#[derive(Default)]
pub(crate) struct ErrorHandlers(bool);

impl ErrorHandlers {
    /// # Safety
    /// As for [`Part`], while the engine's handlers are blank.
    pub(crate) unsafe fn install() {
        // SAFETY: as the caller guarantees. Nothing changes the baseline meanwhile, and no borrow
        // is left behind by a bailout.
        unsafe {
            let baseline = &*BASELINE.with(RefCell::as_ptr);
            let engine = &raw mut ffi::executor_globals;
            fill(
                &raw mut (*engine).user_error_handlers_error_reporting,
                &raw mut (*engine).user_error_handler_error_reporting,
                &baseline.levels,
                |level| level,
            );
            fill(
                &raw mut (*engine).user_error_handlers,
                &raw mut (*engine).user_error_handler,
                &baseline.errors,
                shared,
            );
            fill(
                &raw mut (*engine).user_exception_handlers,
                &raw mut (*engine).user_exception_handler,
                &baseline.exceptions,
                shared,
            );
        }
    }

    /// # Safety
    /// As for [`Part`]. It may run destructors.
    pub(crate) unsafe fn release() {
        // SAFETY: as the caller guarantees. Each handler leaves its stack before it is released.
        unsafe {
            let engine = &raw mut ffi::executor_globals;
            release(&raw mut (*engine).user_error_handler);
            release(&raw mut (*engine).user_exception_handler);
            for stack in [
                &raw mut (*engine).user_error_handlers,
                &raw mut (*engine).user_exception_handlers,
            ] {
                while let Some(&mut mut handler) = elements::<ffi::zval>(stack).last_mut() {
                    ffi::zend_stack_del_top(stack);
                    release(&mut handler);
                }
            }
        }
    }
}

impl Part for ErrorHandlers {
    fn watch(functions: &Wrapping) {
        for name in [
            "set_error_handler",
            "restore_error_handler",
            "set_exception_handler",
            "restore_exception_handler",
        ] {
            functions.wrap(name, |call: &WrappedCall| {
                CHANGED.set(true);
                call.proceed()
            });
        }
    }

    /// Also for a request that has finished. It may run destructors.
    unsafe fn commit() {
        if !CHANGED.take() {
            return;
        }
        // SAFETY: the caller keeps the rule of `Part`. A bailout leaks the rest of `old`.
        unsafe {
            let engine = &raw const ffi::executor_globals;
            let old = std::mem::ManuallyDrop::new(BASELINE.replace(Handlers {
                levels: read(
                    &raw const (*engine).user_error_handlers_error_reporting,
                    (*engine).user_error_handler_error_reporting,
                    |level| level,
                ),
                errors: read(
                    &raw const (*engine).user_error_handlers,
                    (*engine).user_error_handler,
                    shared,
                ),
                exceptions: read(
                    &raw const (*engine).user_exception_handlers,
                    (*engine).user_exception_handler,
                    shared,
                ),
            }));
            for &(mut handler) in old.errors.iter().chain(&old.exceptions) {
                release(&mut handler);
            }
            drop(std::mem::ManuallyDrop::into_inner(old));
        }
    }

    unsafe fn take(&mut self) {
        self.0 = CHANGED.take();
    }

    unsafe fn put(&mut self) {
        CHANGED.set(self.0);
    }

    unsafe fn reset() {
        CHANGED.set(false);
        // SAFETY: the caller keeps the rule of `Part`.
        unsafe {
            ffi::zend_stack_destroy(&raw mut global!(
                executor_globals.user_error_handlers_error_reporting
            ));
            ffi::zend_stack_destroy(&raw mut global!(executor_globals.user_error_handlers));
            ffi::zend_stack_destroy(&raw mut global!(executor_globals.user_exception_handlers));
        }
    }
}
