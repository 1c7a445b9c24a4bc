//! The engine's hooks through which a script is sensed.
//!
//! A bailout crosses these functions, so none of them owns anything while it calls the engine.

use std::cell::Cell;
use std::ffi::{c_char, c_int};

use super::instructions::{self, Next};
use super::{
    STAGE, Stage, Subject, calls, is_abandoned, observe, sensor, server_array, start_time,
};
use super::{observe_long_run, spend};
use crate::closure::stamps::Compiler;
use crate::engine::{bail_out, global};
use crate::ffi::{CodePtr, FramePtr, StringPtr};
use crate::{Bailout, ffi, table};

type CompileString =
    unsafe extern "C" fn(StringPtr, *const c_char, ffi::zend_compile_position) -> CodePtr;
type Report = unsafe extern "C" fn(c_int, StringPtr, u32, StringPtr);

thread_local! {
    static COMPILERS: Cell<Option<(Compiler, CompileString)>> = const { Cell::new(None) };
    /// The engine's own, while ours is in its place.
    static REPORT: Cell<Option<Report>> = const { Cell::new(None) };
    /// While an error is being dropped: the engine's reporter, and the errors that the script's
    /// handler takes.
    static DROPPING: Cell<(Option<Report>, c_int)> = const { Cell::new((None, 0)) };
}

/// Puts the hooks in place that stay. They cost a request one test for each file that it includes.
///
/// # Safety
/// The engine must have started, on this thread.
pub(super) unsafe fn install() {
    if COMPILERS.get().is_none() {
        // SAFETY: as the caller guarantees. The engine consults its list of observers each time.
        unsafe {
            let file = (&raw mut ffi::zend_compile_file).replace(Some(compile_file));
            let string = (&raw mut ffi::zend_compile_string).replace(Some(compile_string));
            COMPILERS.set(file.zip(string));
            ffi::zend_observer_error_register(Some(before_error));
        }
    }
}

pub(super) unsafe fn hook() {
    // SAFETY: the caller runs on the engine's thread.
    unsafe {
        hook_execution(true);
        REPORT.set((&raw mut ffi::zend_error_cb).replace(Some(report_error)));
    }
}

pub(super) unsafe fn unhook() {
    if let Some(report) = REPORT.take() {
        // SAFETY: `hook` has run on this thread.
        unsafe {
            hook_execution(false);
            ffi::zend_error_cb = Some(report);
        }
    }
}

unsafe fn hook_execution(on: bool) {
    // SAFETY: the callers run on the engine's thread.
    unsafe {
        ffi::ox_set_executor(Some(if on { execute } else { ffi::execute_ex }));
        ffi::zend_execute_internal = on.then_some(execute_builtin);
    }
}

unsafe fn bail_out_on<T>(result: Result<T, Bailout>) -> T {
    result.unwrap_or_else(|Bailout| {
        // SAFETY: the engine has called the hook, which owns nothing.
        unsafe { bail_out() };
        unreachable!("a bailout does not return")
    })
}

/// Returns whether the script is still being sensed.
unsafe fn before_code() -> Result<bool, Bailout> {
    if is_abandoned() {
        return Err(Bailout);
    }
    if sensor().is_some() {
        // SAFETY: the callers run on the engine's thread.
        unsafe {
            server_array::settle();
            start_time::settle();
        }
    }
    Ok(sensor().is_some())
}

/// Runs `frame`, and the calls that the engine makes without leaving its loop, until it returns.
unsafe extern "C" fn execute(mut frame: FramePtr) {
    // SAFETY: the engine passes the running frame, and each step leaves its position saved.
    unsafe {
        while bail_out_on(before_code()) {
            if !spend(1) && !crate::builtin::is_throwing() {
                bail_out_on(observe_long_run());
            } else if bail_out_on(instructions::check(frame)) == Next::Run && sensor().is_some() {
                match ffi::zend_vm_call_opcode_handler(frame) {
                    ..0 => return,
                    0 => {}
                    _ => frame = global!(executor_globals.current_execute_data),
                }
            }
        }
        ffi::execute_ex(frame);
    }
}

/// Sees the calls that no instruction makes, such as those of `array_map()`.
unsafe extern "C" fn execute_builtin(frame: FramePtr, result: *mut ffi::zval) {
    // SAFETY: these are the engine's arguments.
    unsafe {
        if bail_out_on(before_code()) {
            bail_out_on(calls::check_frame(frame));
        }
        ffi::execute_internal(frame, result);
    }
}

/// With the hooks in place, the compiler would choose slower instructions, and OPcache keep them.
/// Only an error handler can run meanwhile, and `before_error` hooks again for that.
unsafe fn compile_unhooked(compile: impl FnOnce() -> CodePtr + Copy) -> CodePtr {
    // SAFETY: the callers run on the engine's thread.
    unsafe {
        if sensor().is_none() {
            return compile();
        }
        hook_execution(false);
        let code = compile();
        hook_execution(REPORT.get().is_some());
        code
    }
}

unsafe extern "C" fn compile_file(file: *mut ffi::zend_file_handle, kind: c_int) -> CodePtr {
    let (next, _) = COMPILERS.get().expect("`install` has set it");
    // SAFETY: these are the engine's arguments.
    unsafe { compile_unhooked(|| next(file, kind)) }
}

unsafe extern "C" fn compile_string(
    source: StringPtr,
    name: *const c_char,
    start: ffi::zend_compile_position,
) -> CodePtr {
    let (_, next) = COMPILERS.get().expect("`install` has set it");
    // SAFETY: these are the engine's arguments.
    unsafe { compile_unhooked(|| next(source, name, start)) }
}

/// Sees each error before the script's handler does.
unsafe extern "C" fn before_error(_: c_int, _: StringPtr, _: u32, message: StringPtr) {
    if matches!(STAGE.get(), Stage::Off | Stage::Delivered(_)) {
        return;
    }
    // SAFETY: the engine calls this on its thread, with a string.
    unsafe {
        hook_execution(true);
        if bail_out_on(start_time::check_error(table::bytes(message))) {
            let taken = &mut global!(executor_globals.user_error_handler_error_reporting);
            let report = (&raw mut ffi::zend_error_cb).replace(Some(drop_error));
            DROPPING.set((report, std::mem::take(taken)));
        }
    }
}

unsafe extern "C" fn drop_error(_: c_int, _: StringPtr, _: u32, _: StringPtr) {
    let (report, taken) = DROPPING.take();
    // SAFETY: the engine calls this on its thread.
    unsafe {
        ffi::zend_error_cb = report;
        global!(executor_globals.user_error_handler_error_reporting) = taken;
    }
}

/// Sees the errors that no handler has taken, which PHP prints or logs.
unsafe extern "C" fn report_error(kind: c_int, file: StringPtr, line: u32, message: StringPtr) {
    let report = REPORT.get().expect("`hook` has set it");
    // SAFETY: these are the engine's arguments.
    unsafe {
        if is_abandoned() && kind as u32 & ffi::E_FATAL_ERRORS == 0 {
            return;
        }
        let text = table::bytes(message).escape_ascii();
        let is_reported = kind & global!(executor_globals.error_reporting) != 0;
        if kind as u32 & ffi::E_FATAL_ERRORS != 0
            || (is_reported && global!(compiler_globals.in_compilation))
        {
            bail_out_on(observe(Subject::Failure, text));
        } else if is_reported {
            bail_out_on(observe(
                Subject::Output,
                format_args!("the message \"{text}\""),
            ));
        }
        report(kind, file, line, message);
    }
}
