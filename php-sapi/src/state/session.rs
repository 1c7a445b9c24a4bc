//! What PHP sessions need beyond their fields: the `SID` constant, and a save handler that
//! outlives the request that installed it.

use std::cell::Cell;

use super::{Part, ini, release, share};
use crate::compat::HandlerKind;
use crate::engine::catch_bailout;
use crate::ffi;
use crate::wrap::{WrappedCall, Wrapping};

const CALLBACKS: usize = 9;

#[derive(Clone, Copy)]
struct SaveHandler {
    callbacks: [ffi::zval; CALLBACKS],
    kind: HandlerKind,
    /// What `SessionHandler` extends.
    parent: *const ffi::ps_module,
}

thread_local! {
    /// The last one installed, by the bootstrap or by any request.
    static SAVE_HANDLER: Cell<Option<SaveHandler>> = const { Cell::new(None) };
    static GLOBALS: Option<*mut ffi::php_ps_globals> = crate::compat::SESSION.find();
}

pub(crate) fn globals() -> Option<*mut ffi::php_ps_globals> {
    GLOBALS.with(|globals| *globals)
}

/// They are a union of names and an array, or only names, depending on PHP's version.
unsafe fn callbacks(session: *mut ffi::php_ps_globals) -> *mut [ffi::zval; CALLBACKS] {
    const fn has_room<T>(_: fn(&ffi::php_ps_globals) -> &T) -> bool {
        size_of::<T>() == size_of::<[ffi::zval; CALLBACKS]>()
    }
    const { assert!(has_room(|session| &session.mod_user_names)) };
    // SAFETY: only the address is taken.
    unsafe { (&raw mut (*session).mod_user_names).cast() }
}

/// Frameworks install theirs once, often in the first request.
unsafe fn keep_save_handler(session: *mut ffi::php_ps_globals) {
    // SAFETY: the caller has just installed a handler, on the engine's thread.
    unsafe {
        ini::commit_where(|name| name.starts_with(b"session."));
        let old = SAVE_HANDLER.replace(Some(SaveHandler {
            callbacks: (*callbacks(session)).map(|callback| share(callback)),
            kind: HandlerKind::copy_from(session),
            parent: (*session).default_mod,
        }));
        if let Some(mut old) = old {
            old.kind.release();
            (old.callbacks.iter_mut()).for_each(|callback| release(callback));
        }
    }
}

/// The value of the constant, once a session has defined it. Constants cannot be removed.
unsafe fn sid() -> Option<*mut ffi::zval> {
    // SAFETY: the callers keep the rule of `Part`.
    let value = unsafe { ffi::zend_get_constant_str(c"SID".as_ptr(), 3) };
    globals().and((!value.is_null()).then_some(value))
}

/// The request's `SID`.
#[derive(Default)]
pub(crate) struct SessionState(ffi::zval);

impl SessionState {
    /// # Safety
    /// As for [`Part`], while the engine's session state is blank.
    pub(crate) unsafe fn install_save_handler() {
        if let (Some(handler), Some(session)) = (SAVE_HANDLER.get(), globals()) {
            // SAFETY: as the caller guarantees. The extension releases these at the request's end.
            unsafe {
                *callbacks(session) = handler.callbacks.map(|callback| share(callback));
                handler.kind.copy_to(session);
                (*session).default_mod = handler.parent;
            }
        }
    }
}

impl Part for SessionState {
    fn watch(functions: &Wrapping) {
        functions.wrap("session_set_save_handler", |call: &WrappedCall| {
            call.proceed()?;
            let is_installed = call.result().as_bool() == Some(true);
            match globals().filter(|_| is_installed && super::is_watching()) {
                // SAFETY: the engine calls this on its thread, and the closure owns nothing.
                Some(session) => unsafe { catch_bailout(|| keep_save_handler(session)) },
                None => Ok(()),
            }
        });
    }

    unsafe fn take(&mut self) {
        // SAFETY: the caller keeps the rule of `Part`.
        unsafe {
            if let Some(value) = sid() {
                // The rest of a constant's zval holds its flags.
                (self.0.value, self.0.u1) = ((*value).value, (*value).u1);
                ffi::ox_string(value, c"".as_ptr(), 0);
            }
        }
    }

    unsafe fn put(&mut self) {
        // SAFETY: the caller keeps the rule of `Part`. The blank value needs no release.
        unsafe {
            if let Some(value) = sid().filter(|_| self.0.kind() != ffi::IS_UNDEF) {
                ((*value).value, (*value).u1) = (self.0.value, self.0.u1);
            }
        }
    }

    unsafe fn reset() {
        let mut last = Self::default();
        // SAFETY: the caller keeps the rule of `Part`.
        unsafe {
            last.take();
            release(&mut last.0);
        }
    }
}
