//! `define('NAME', microtime(true))`, with which front controllers begin.
//!
//! The constant gets its value at delivery, and only reading it before then is an observation. The
//! engine tells of each read of a deprecated constant, so it is marked as one for that time.
//!
//! Each function must be called on the engine's thread.

use std::cell::{Cell, RefCell};
use std::time::{SystemTime, UNIX_EPOCH};

use super::instructions::Next;
use super::values::{self, function_name, kind, text};
use super::{Subject, observe};
use crate::engine::global;
use crate::ffi::FramePtr;
use crate::{Bailout, builtin, ffi, table};

thread_local! {
    /// The name of a constant that the running statement is about to define.
    static DEFINING: Cell<Option<Vec<u8>>> = const { Cell::new(None) };
    static CONSTANTS: RefCell<Vec<*mut ffi::zend_constant>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn forget() {
    DEFINING.take();
    CONSTANTS.take();
}

unsafe fn find(name: &[u8]) -> Option<*mut ffi::zend_constant> {
    // SAFETY: that table holds constants.
    unsafe { table::find(global!(executor_globals.zend_constants), name) }
}

/// Skips the built-in call that `frame` is about to make, if it is that of such a statement.
pub(super) unsafe fn defer(frame: FramePtr) -> Next {
    // SAFETY: the frame has prepared a call. If another waits for it, instructions follow that make
    // that one, and its first argument has been sent before its second.
    unsafe {
        let (op, call) = ((*frame).opline, (*frame).call);
        let outer = (*call).prev_execute_data;
        let is = |call: FramePtr, count, name| {
            (*call).This.u2.num_args == count
                && values::is_builtin((*call).func)
                && function_name((*call).func) == name
        };
        let matches = !outer.is_null()
            && is(call, 1, "microtime")
            && builtin::argument(call, 0).is_some_and(|flag| kind(flag) == ffi::IS_TRUE)
            && is(outer, 2, "define")
            && sends_result_as(op, 2);
        let name = matches
            .then(|| text(builtin::argument(outer, 0)?))
            .flatten();
        let Some(name) = name.filter(|name| !name.contains(&b'\\') && find(name).is_none()) else {
            return Next::Run;
        };
        DEFINING.set(Some(name.to_vec()));
        let mut zero = ffi::zval::default();
        zero.u1.type_info = ffi::IS_DOUBLE;
        ffi::ox_skip_call(frame, &mut zero);
        Next::Skipped
    }
}

/// Call it before each instruction.
pub(super) unsafe fn settle() {
    let Some(name) = DEFINING.take() else { return };
    // SAFETY: a constant lasts as long as the request, and keeps its flags in this field.
    unsafe {
        match find(&name) {
            Some(constant) => {
                (*constant).value.u2.constant_flags |= ffi::CONST_DEPRECATED;
                CONSTANTS.with_borrow_mut(|constants| constants.push(constant));
            }
            None => DEFINING.set(Some(name)),
        }
    }
}

/// Returns whether the error with this message only tells of a read of such a constant.
pub(super) unsafe fn check_error(message: &[u8]) -> Result<bool, Bailout> {
    // SAFETY: a constant lasts as long as the request.
    unsafe {
        let name = |constant: *mut ffi::zend_constant| table::bytes((*constant).name);
        let is_about = |&it: &_| message == [b"Constant ", name(it), b" is deprecated"].concat();
        let Some(constant) = CONSTANTS.with_borrow(|all| all.iter().copied().find(is_about)) else {
            return Ok(false);
        };
        observe(Subject::Clock, name(constant).escape_ascii())?;
        ffi::ox_fetch_constant_again(constant);
        Ok(true)
    }
}

pub(super) unsafe fn complete() {
    let now = SystemTime::now().duration_since(UNIX_EPOCH);
    let seconds = now.unwrap_or_default().as_micros() as f64 / 1e6;
    CONSTANTS.with_borrow(|constants| {
        for &constant in constants {
            // SAFETY: the constant lasts as long as the request, and holds a float.
            unsafe {
                (*constant).value.value.dval = seconds;
                (*constant).value.u2.constant_flags &= !ffi::CONST_DEPRECATED;
            }
        }
    });
}

/// Whether the result of this call is sent as that argument of another, which then runs.
unsafe fn sends_result_as(call: *const ffi::zend_op, number: u32) -> bool {
    // SAFETY: the caller knows that a call waits, so two instructions follow. Each operand is read
    // as its type says.
    unsafe {
        let (call, send, outer) = (&*call, &*call.add(1), &*call.add(2));
        let sends = matches!(
            send.opcode.into(),
            ffi::ZEND_SEND_VAR
                | ffi::ZEND_SEND_VAR_NO_REF_EX
                | ffi::ZEND_SEND_VAL
                | ffi::ZEND_SEND_VAL_EX
        );
        sends
            && u32::from(call.result_type) != ffi::IS_UNUSED
            && (send.op1_type, send.op1.var) == (call.result_type, call.result.var)
            && (send.op2_type.into(), send.op2.num) == (ffi::IS_UNUSED, number)
            && crate::frame::is_call(outer)
    }
}
