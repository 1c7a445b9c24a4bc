//! Looks at a call of a built-in function or method before it is made.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::CStr;

use super::builtins::{self, Reading, Use};
use super::values::{function_name, object, text};
use super::{Subject, deferred_calls, observe, read, sensor, server_array};
use crate::engine::global;
use crate::extension::Value;
use crate::ffi::FramePtr;
use crate::{Bailout, builtin, ffi};

/// The first looks at the request, sensing changes the second for a while, and the third would
/// keep PHP from storing an upload.
const OBSERVING_SETTINGS: [&[u8]; 3] = [b"zlib.", b"opcache.", b"open_basedir"];

/// Opening these reads and changes nothing. Writing to one is an observation.
const UNREAD_STREAMS: [&[u8]; 5] = [
    b"php://output",
    b"php://memory",
    b"php://temp",
    b"php://stdout",
    b"php://stderr",
];

/// A call with its arguments in place.
pub(super) struct PendingCall<'a> {
    pub(super) function: *const ffi::zend_function,
    pub(super) this: Option<*mut ffi::zval>,
    pub(super) arguments: &'a [*mut ffi::zval],
}

/// # Safety
/// `frame` must be that of a built-in function which has all its arguments, on the engine's thread.
pub(super) unsafe fn check_frame(frame: FramePtr) -> Result<(), Bailout> {
    // SAFETY: as the caller guarantees.
    unsafe {
        let arguments: Vec<_> = (0..).map_while(|i| builtin::argument(frame, i)).collect();
        let this = &raw mut (*frame).This;
        check(&PendingCall {
            function: (*frame).func,
            this: object(this).map(|_| this),
            arguments: &arguments,
        })
    }
}

unsafe fn use_of(function: *const ffi::zend_function) -> Use {
    thread_local! {
        /// By the addresses of name and class, which a built-in function keeps for ever.
        static KNOWN: RefCell<HashMap<(usize, usize), Use>> = RefCell::default();
    }
    // SAFETY: the callers pass a built-in function, and no extension is ever unloaded.
    unsafe {
        let builtin = &(*function).internal_function;
        let class = builtin.scope.as_ref();
        // The engine makes these up: a missing constructor, or the methods of a script's enum.
        let is_made_up = builtin.function_name.is_null()
            || class.is_some_and(|class| class.type_ as u32 == ffi::ZEND_USER_CLASS);
        if is_made_up {
            return Use::Nothing;
        }
        let look_up = || {
            let module = (builtin.module.as_ref()).or_else(|| class?.info.internal.module.as_ref());
            let extension = module.map(|module| CStr::from_ptr(module.name).to_string_lossy());
            builtins::find(&function_name(function), &extension.unwrap_or_default())
                .unwrap_or(Use::Observes(Subject::Outside))
        };
        if builtin.fn_flags & (ffi::ZEND_ACC_CALL_VIA_TRAMPOLINE | ffi::ZEND_ACC_CLOSURE) != 0 {
            return look_up();
        }
        let key = (builtin.function_name.addr(), builtin.scope.addr());
        KNOWN.with_borrow_mut(|known| *known.entry(key).or_insert_with(look_up))
    }
}

/// # Safety
/// All that `call` points to must be valid, and this the engine's thread.
pub(super) unsafe fn check(call: &PendingCall) -> Result<(), Bailout> {
    // SAFETY: as the caller guarantees.
    unsafe {
        let argument = |index: usize| call.arguments.get(index).copied().unwrap_or_default();
        let name = || format!("{}()", function_name(call.function));
        let observe_if = |observes, subject| match observes {
            true => observe(subject, name()),
            false => Ok(()),
        };
        super::dependencies::check_call(call)?;
        let what = use_of(call.function);
        match what {
            Use::Type => return Ok(()),
            Use::Key => return server_array::check_key(argument(1), argument(0)),
            _ => {}
        }
        for &value in call.arguments.iter().chain(&call.this) {
            server_array::check_within(value)?;
            deferred_calls::check_native_use(value, false)?;
        }
        let read_if = |path: Option<&[u8]>, reading| match path {
            Some(path) => read(path, reading, name()),
            None => observe(Subject::Outside, name()),
        };
        let first = text(argument(0));
        match what {
            Use::Nothing | Use::Type | Use::Key => Ok(()),
            Use::Observes(subject) => observe(subject, name()),
            Use::Variable => {
                let is_requests = |key| sensor().is_some_and(|it| it.is_request_key(key));
                let observes = object(argument(0)).is_some() || first.is_some_and(is_requests);
                observe_if(observes, Subject::Request)
            }
            Use::Setting => {
                let observes =
                    |name: &[u8]| OBSERVING_SETTINGS.iter().any(|it| name.starts_with(it));
                observe_if(first.is_none_or(observes), Subject::Request)
            }
            Use::Scope => observe_if(caller_has_global_scope(), Subject::Request),
            Use::Reads(reading) if call.arguments.is_empty() => {
                read_if(path_of(call.this)?.as_deref(), reading)
            }
            Use::Reads(reading) => read_if(first.filter(|_| !may_search(call)), reading),
            Use::Open if first.is_some_and(|url| UNREAD_STREAMS.contains(&url)) => Ok(()),
            Use::Open => {
                let only_reads = matches!(text(argument(1)), Some(b"r" | b"rb" | b"rt"));
                let path = first.filter(|_| only_reads && !may_search(call));
                read_if(path, Reading::Contents)
            }
            Use::Glob => read_if(first.and_then(directory_of_pattern), Reading::Contents),
        }
    }
}

/// A further argument may have a relative path looked for along `include_path`.
unsafe fn may_search(call: &PendingCall) -> bool {
    // SAFETY: the callers pass a valid call.
    let path = unsafe { text(call.arguments[0]) };
    call.arguments.len() > 1 && path.is_some_and(|path| !path.starts_with(b"/"))
}

/// `None` if the pattern can match in several directories.
fn directory_of_pattern(pattern: &[u8]) -> Option<&[u8]> {
    let directory = crate::directory_of(pattern);
    let is_plain = !directory.iter().any(|byte| b"*?[{\\".contains(byte));
    (is_plain && !directory.is_empty()).then_some(directory)
}

/// The path of an `SplFileInfo`.
unsafe fn path_of(this: Option<*mut ffi::zval>) -> Result<Option<Vec<u8>>, Bailout> {
    let Some(this) = this else { return Ok(None) };
    crate::extension::contain(|| {
        // SAFETY: the callers pass an object, and the shim fills in the result.
        let path = unsafe { Value::made_by(|out| ffi::ox_path_of_file_info(out, this)) };
        Some(path.ok()?.as_bytes()?.to_vec())
    })
}

unsafe fn caller_has_global_scope() -> bool {
    // SAFETY: the callers run on the engine's thread. Only a frame with that flag has a table.
    unsafe {
        let innermost = global!(executor_globals.current_execute_data).as_ref();
        let mut frames = std::iter::successors(innermost, |it| it.prev_execute_data.as_ref());
        let caller = frames.find(|it| !it.func.is_null() && !super::values::is_builtin(it.func));
        caller.is_none_or(|frame| {
            frame.This.u1.type_info & ffi::ZEND_CALL_HAS_SYMBOL_TABLE != 0
                && frame.symbol_table == &raw mut global!(executor_globals.symbol_table)
        })
    }
}
