//! What may be done to a frame that has stopped between two of its instructions.
//!
//! To throw there is delicate. The engine's exception handler takes the frame's instruction for the
//! one that threw, but that has not run yet.

use std::ffi::c_void;
use std::ptr::null_mut;

use crate::engine::global;
use crate::ffi::{self, FramePtr};

const TEMPORARY: u8 = (ffi::IS_TMP_VAR | ffi::IS_VAR) as u8;

pub(crate) fn is_call(op: &ffi::zend_op) -> bool {
    matches!(
        op.opcode.into(),
        ffi::ZEND_DO_ICALL | ffi::ZEND_DO_UCALL | ffi::ZEND_DO_FCALL | ffi::ZEND_DO_FCALL_BY_NAME
    )
}

/// False also for a placeholder, which has no function.
///
/// # Safety
/// The frame must be alive. So it is for each function below, which must run on the engine's thread.
pub(crate) unsafe fn runs_php(frame: FramePtr) -> bool {
    // SAFETY: as the caller guarantees. Every kind of function starts with its type.
    unsafe { (*frame).func.as_ref() }
        .is_some_and(|function| unsafe { function.type_ } as u32 != ffi::ZEND_INTERNAL_FUNCTION)
}

/// The instruction before the one that a frame of PHP code is at, and that one.
unsafe fn position<'a>(frame: FramePtr) -> (Option<&'a ffi::zend_op>, &'a ffi::zend_op) {
    // SAFETY: the frame points into its function's instructions, or to the engine's own for
    // exceptions, which are three in a row.
    unsafe {
        let next = (*frame).opline;
        let has_last = next > (*(*frame).func).op_array.opcodes
            && u32::from((*next).opcode) != ffi::ZEND_HANDLE_EXCEPTION;
        (has_last.then(|| &*next.sub(1)), &*next)
    }
}

unsafe fn result_of(frame: FramePtr, op: &ffi::zend_op) -> *mut ffi::zval {
    // SAFETY: a temporary is named by its offset in the frame.
    unsafe { frame.byte_add(op.result.var as usize).cast() }
}

/// A `return`, `break` or `continue` frees the loops that it leaves while they still count as live.
fn has_left_loops(last: &ffi::zend_op) -> bool {
    match last.opcode.into() {
        ffi::ZEND_FREE | ffi::ZEND_FE_FREE => last.extended_value & ffi::ZEND_FREE_ON_RETURN != 0,
        ffi::ZEND_FAST_CALL | ffi::ZEND_DISCARD_EXCEPTION => true,
        _ => false,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ox_has_known_temporaries(frame: FramePtr) -> bool {
    // SAFETY: the shim passes a frame of PHP code.
    let (last, next) = unsafe { position(frame) };
    !last.is_some_and(has_left_loops)
        && !matches!(
            next.opcode.into(),
            ffi::ZEND_HANDLE_EXCEPTION
                | ffi::ZEND_ROPE_INIT
                | ffi::ZEND_ROPE_ADD
                | ffi::ZEND_FREE
                | ffi::ZEND_FE_FREE
                | ffi::ZEND_FAST_RET
        )
}

/// `zend_call_function()` runs the interrupt hook too, in the middle of its caller's instruction.
/// What gives that away is the frame of its callee, which is still on the stack.
unsafe fn is_innermost(mut frame: FramePtr) -> bool {
    // SAFETY: a frame's callers are alive, and so is the call that it prepares.
    unsafe {
        // A generator's frame is on the heap.
        while let Some(it) = frame.as_ref()
            && (it.func.is_null()
                || (it.This.u1.type_info & ffi::ZEND_CALL_GENERATOR != 0 && it.call.is_null()))
        {
            frame = it.prev_execute_data;
        }
        if frame.is_null() {
            return false;
        }
        if runs_php(frame) && !(*frame).call.is_null() {
            frame = (*frame).call;
        }
        let top = global!(executor_globals.vm_stack_top).addr();
        top.wrapping_sub(ffi::ox_frame_end(frame).addr()) < size_of::<ffi::zend_execute_data>()
    }
}

/// The running frame, if the engine has stopped between two instructions.
unsafe fn stopped() -> Option<FramePtr> {
    // SAFETY: the running frame is alive. JIT code does not pass it to the interrupt hook.
    unsafe {
        let frame = global!(executor_globals.current_execute_data);
        (!frame.as_ref()?.func.is_null() && is_innermost(frame)).then_some(frame)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ox_find_returned_call() -> FramePtr {
    // SAFETY: the shim calls this in the interrupt hook, and a frame's caller is alive.
    unsafe {
        let is_called_by_php = |&frame: &FramePtr| {
            let caller = (*frame).prev_execute_data;
            !caller.is_null() && runs_php(caller) && is_call(&*(*caller).opline)
        };
        (stopped().filter(|&frame| !runs_php(frame)))
            .filter(is_called_by_php)
            .unwrap_or_default()
    }
}

/// JIT code leaves some jumps to the VM's handlers, which may stop for the hook, and then takes an
/// exception for the other branch. Its own stops are safe. Only the C stack tells the two apart: JIT
/// code is in no library. A handler that it has entered by a tail call never returns to it.
fn is_in_handler_called_by_jit() -> bool {
    const MOST_ENGINE_FRAMES: u32 = 3;
    let place_of = |address: *const c_void| {
        // SAFETY: it fills in a structure of plain data.
        unsafe {
            let mut place: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address, &mut place) != 0).then_some(place)
        }
    };
    let mut callers = [null_mut(); 48];
    // SAFETY: it fills in at most that many.
    let count = unsafe { libc::backtrace(callers.as_mut_ptr(), callers.len() as i32) };
    let own = place_of(is_in_handler_called_by_jit as *const c_void).map(|it| it.dli_fbase);
    let mut engine_frames = 0;
    for &address in &callers[..count as usize] {
        let Some(caller) = place_of(address) else {
            return engine_frames > 0;
        };
        engine_frames += u32::from(Some(caller.dli_fbase) != own);
        if engine_frames == MOST_ENGINE_FRAMES || caller.dli_saddr == ffi::execute_ex as *mut c_void
        {
            break;
        }
    }
    false
}

/// Returns whether an exception may now be thrown, and then one must be.
///
/// # Safety
/// Call it in the interrupt hook. It may bail out.
pub(crate) unsafe fn prepare_to_throw() -> bool {
    // SAFETY: as the caller guarantees. Nothing here needs dropping.
    unsafe {
        // A file that an autoloader had half included with require_once would never be loaded again.
        if crate::builtin::is_throwing() || ffi::ox_is_autoloading() {
            return false;
        }
        let Some(frame) = stopped().filter(|_| !is_in_handler_called_by_jit()) else {
            return false;
        };
        if !runs_php(frame) {
            return true;
        }
        let (last, next) = position(frame);
        let opcode = u32::from(next.opcode);
        if let Some(call) = last.filter(|last| is_call(last)) {
            // The hook runs after these as well, when they have used up the call's result.
            if (ffi::ZEND_FRAMELESS_ICALL_0..=ffi::ZEND_FRAMELESS_ICALL_3).contains(&opcode) {
                return false;
            }
            if call.result_type & TEMPORARY != 0 {
                // As if that call had thrown.
                (*frame).opline = call;
                crate::state::release(result_of(frame, call));
                return true;
            }
        }
        // Arguments that are half sent would be freed wrongly, and an instruction's operands not at
        // all. After a finally block, the loops that a return or break leaves have been freed.
        let iterates = matches!(opcode, ffi::ZEND_FE_FETCH_R | ffi::ZEND_FE_FETCH_RW);
        if !(*frame).call.is_null()
            || last.is_some_and(|last| u32::from(last.opcode) == ffi::ZEND_FAST_CALL)
            || (!iterates && (next.op1_type | next.op2_type) & TEMPORARY != 0)
            || matches!(
                opcode,
                ffi::ZEND_GENERATOR_CREATE | ffi::ZEND_HANDLE_EXCEPTION
            )
        {
            return false;
        }
        if opcode == ffi::ZEND_ROPE_INIT {
            // The handler releases its first piece.
            (*result_of(frame, next)).value.str_ = ffi::zend_empty_string;
        }
        true
    }
}
