//! Looks at an instruction before it runs.

use super::values::{self, array, kind, object, resolved, text};
use super::{Subject, calls, deferred_calls, observe, read_code, server_array, start_time};
use crate::ffi::FramePtr;
use crate::{Bailout, ffi};

/// All but `$_SERVER`, of which a script can use a part without observing.
const INPUT: [&[u8]; 5] = [b"_GET", b"_POST", b"_COOKIE", b"_FILES", b"_REQUEST"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    Run,
    /// The frame has been moved past the instruction.
    Skipped,
}

/// # Safety
/// `frame` must be the running one, with its position saved, and this the engine's thread.
pub(super) unsafe fn check(frame: FramePtr) -> Result<Next, Bailout> {
    // SAFETY: as the caller guarantees. Each arm reads only operands that its instruction takes as
    // values: those of other instructions may hold a class, or nothing yet.
    unsafe {
        super::dependencies::check_instruction(frame)?;
        let op = (*frame).opline;
        let operand = |op: *const ffi::zend_op, second| ffi::ox_operand(frame, op, second);
        let (first, second) = (|| operand(op, false), || operand(op, true));
        // A third operand is in an instruction of its own.
        let third = || operand(op.add(1), false);
        // Whether the instruction writes to a variable of this function's alone.
        let is_local = || {
            u32::from((*op).op1_type) == ffi::IS_CV
                && kind(first()) != ffi::IS_REFERENCE
                && object(first()).is_none()
        };
        match u32::from((*op).opcode) {
            _ if crate::frame::is_call(&*op) => return check_call(frame),
            opcode @ ffi::ZEND_FRAMELESS_ICALL_0..=ffi::ZEND_FRAMELESS_ICALL_3 => {
                let count = (opcode - ffi::ZEND_FRAMELESS_ICALL_0) as usize;
                let last = (count == 3).then(third);
                calls::check(&calls::PendingCall {
                    function: ffi::ox_frameless_function(op),
                    this: None,
                    arguments: &[first(), second(), last.unwrap_or_default()][..count],
                })?;
            }
            // It keeps the arguments that it has been given, where nothing would see them.
            ffi::ZEND_CALLABLE_CONVERT_PARTIAL => {
                let call = (*frame).call;
                ((0..).map_while(|index| crate::builtin::argument(call, index)))
                    .try_for_each(|argument| server_array::check_within(argument))?;
            }
            ffi::ZEND_ECHO => observe(Subject::Output, "echo")?,
            ffi::ZEND_EXIT => observe(Subject::Output, "exit")?,
            ffi::ZEND_INCLUDE_OR_EVAL if (*op).extended_value != ffi::ZEND_EVAL => {
                match text(first()) {
                    Some(name) => read_code(name)?,
                    None => observe(Subject::Outside, "include")?,
                }
            }

            ffi::ZEND_FETCH_R
            | ffi::ZEND_FETCH_W
            | ffi::ZEND_FETCH_RW
            | ffi::ZEND_FETCH_IS
            | ffi::ZEND_FETCH_FUNC_ARG
            | ffi::ZEND_FETCH_UNSET
            | ffi::ZEND_ISSET_ISEMPTY_VAR => check_variable(first())?,
            ffi::ZEND_UNSET_VAR if text(first()) == Some(b"_SERVER") => {
                observe(Subject::Request, "$_SERVER")?;
            }
            ffi::ZEND_UNSET_VAR => check_variable(first())?,
            ffi::ZEND_BIND_GLOBAL => check_variable(second())?,
            ffi::ZEND_FETCH_GLOBALS => observe(Subject::Request, "$GLOBALS")?,

            ffi::ZEND_FETCH_DIM_R
            | ffi::ZEND_FETCH_DIM_IS
            | ffi::ZEND_FETCH_LIST_R
            | ffi::ZEND_ISSET_ISEMPTY_DIM_OBJ => server_array::check_key(first(), second())?,
            ffi::ZEND_FETCH_DIM_FUNC_ARG if !is_sent_by_reference(frame) => {
                server_array::check_key(first(), second())?;
            }
            ffi::ZEND_ARRAY_KEY_EXISTS => server_array::check_key(second(), first())?,
            opcode @ (ffi::ZEND_ASSIGN_DIM | ffi::ZEND_ASSIGN_DIM_OP | ffi::ZEND_UNSET_DIM) => {
                server_array::check_key(first(), second())?;
                if opcode == ffi::ZEND_ASSIGN_DIM_OP {
                    server_array::check_update(first(), second(), third())?;
                    server_array::check_within(third())?;
                } else if opcode == ffi::ZEND_ASSIGN_DIM && !is_local() {
                    server_array::check_within(third())?;
                }
                server_array::follow_write(resolved(first()));
            }
            ffi::ZEND_ASSIGN_OP => {
                server_array::check_within(second())?;
                server_array::check_addition(first(), second())?;
                server_array::follow_write(resolved(first()));
            }
            ffi::ZEND_FETCH_DIM_W
            | ffi::ZEND_FETCH_DIM_RW
            | ffi::ZEND_FETCH_DIM_FUNC_ARG
            | ffi::ZEND_FETCH_DIM_UNSET
            | ffi::ZEND_FETCH_LIST_W
            | ffi::ZEND_FE_RESET_R
            | ffi::ZEND_FE_RESET_RW
            | ffi::ZEND_COUNT
            | ffi::ZEND_SEND_UNPACK
            | ffi::ZEND_SEND_ARRAY
            | ffi::ZEND_ADD_ARRAY_UNPACK
            | ffi::ZEND_YIELD_FROM => server_array::check_whole(first())?,
            opcode @ (ffi::ZEND_ADD
            | ffi::ZEND_IS_IDENTICAL
            | ffi::ZEND_IS_NOT_IDENTICAL
            | ffi::ZEND_IS_EQUAL
            | ffi::ZEND_IS_NOT_EQUAL
            | ffi::ZEND_IS_SMALLER
            | ffi::ZEND_IS_SMALLER_OR_EQUAL
            | ffi::ZEND_SPACESHIP
            | ffi::ZEND_CASE
            | ffi::ZEND_CASE_STRICT) => {
                let pair = [first(), second()];
                let is_strict = matches!(
                    opcode,
                    ffi::ZEND_IS_IDENTICAL | ffi::ZEND_IS_NOT_IDENTICAL | ffi::ZEND_CASE_STRICT
                );
                if pair.iter().all(|&value| array(value).is_some()) {
                    (pair.iter()).try_for_each(|&value| server_array::check_within(value))?;
                } else if !is_strict && pair.iter().all(|&value| object(value).is_some()) {
                    (pair.iter()).try_for_each(|&it| deferred_calls::check_native_use(it, true))?;
                }
            }

            // As from `jsonSerialize()`.
            ffi::ZEND_RETURN | ffi::ZEND_RETURN_BY_REF if is_called_by_builtin(frame) => {
                server_array::check_within(first())?;
            }
            // In a property, or behind a reference, `$_SERVER` could be used unseen.
            ffi::ZEND_CAST if (*op).extended_value == ffi::IS_OBJECT => {
                server_array::check_within(first())?;
            }
            ffi::ZEND_ASSIGN if !is_local() => server_array::check_within(second())?,
            ffi::ZEND_ASSIGN_REF => server_array::check_within(second())?,
            ffi::ZEND_ASSIGN_OBJ
            | ffi::ZEND_ASSIGN_OBJ_OP
            | ffi::ZEND_ASSIGN_OBJ_REF
            | ffi::ZEND_ASSIGN_STATIC_PROP
            | ffi::ZEND_ASSIGN_STATIC_PROP_REF
            | ffi::ZEND_ASSIGN_STATIC_PROP_OP => server_array::check_within(third())?,
            _ => {}
        }
    }
    Ok(Next::Run)
}

unsafe fn is_called_by_builtin(frame: FramePtr) -> bool {
    // SAFETY: a running frame's caller is valid, if it has one.
    let caller = unsafe { (*frame).prev_execute_data.as_ref() };
    // SAFETY: so is its function, if it has one.
    caller.is_some_and(|it| !it.func.is_null() && unsafe { values::is_builtin(it.func) })
}

pub(super) unsafe fn is_sent_by_reference(frame: FramePtr) -> bool {
    // SAFETY: the caller's instruction fetches an argument, so a call is being prepared.
    unsafe { (*(*frame).call).This.u1.type_info & ffi::ZEND_CALL_SEND_ARG_BY_REF != 0 }
}

unsafe fn check_variable(name: *mut ffi::zval) -> Result<(), Bailout> {
    // SAFETY: the caller passes an operand.
    match unsafe { text(name) } {
        Some(name) if !INPUT.contains(&name) => Ok(()),
        name => observe(
            Subject::Request,
            format_args!("${}", name.unwrap_or(b"$name").escape_ascii()),
        ),
    }
}

unsafe fn check_call(frame: FramePtr) -> Result<Next, Bailout> {
    // SAFETY: the caller's instruction makes the call that the frame has prepared.
    unsafe {
        let call = (*frame).call;
        if !values::is_builtin((*call).func) {
            return deferred_calls::defer(frame);
        }
        if start_time::defer(frame) == Next::Skipped {
            return Ok(Next::Skipped);
        }
        calls::check_frame(call).map(|()| Next::Run)
    }
}
