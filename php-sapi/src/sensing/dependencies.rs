//! Proves that an autoloader's answer depends only on a few properties, and lists those.
//!
//! While a proof is under way, code may compute with its own variables, read properties of `$this`
//! and of its class, and include files that declare classes. Anything else counts as an observation.

use std::cell::{Cell, RefCell};

use super::calls::PendingCall;
use super::values::{array, function_name, kind, text};
use super::{Subject, observe};
use crate::ffi::FramePtr;
use crate::{Bailout, ffi};

/// Their results follow from their arguments.
const PURE_FUNCTIONS: [&str; 9] = [
    "oxphp:check_class",
    "oxphp:is_decorated",
    "str_contains",
    "str_ends_with",
    "str_starts_with",
    "strncmp",
    "strpos",
    "strtr",
    "substr",
];

/// With one argument, these only ask the autoloaders.
const LOADING_FUNCTIONS: [&str; 3] = ["class_exists", "interface_exists", "trait_exists"];

thread_local! {
    static PROVING: Cell<bool> = const { Cell::new(false) };
    /// Each property with its value. The list holds a reference to that, so that a change to an
    /// array puts another in its place.
    static READ: RefCell<Vec<(*mut ffi::zval, ffi::zval)>> = const { RefCell::new(Vec::new()) };
}

/// Call it while a script is sensed. Returns nothing if the proof was given up.
pub(crate) fn prove<T>(body: impl FnOnce() -> T) -> Option<T> {
    PROVING.set(true);
    let result = body();
    PROVING.replace(false).then_some(result)
}

/// Fails the proof that is under way, if there is one.
pub(crate) fn give_up() {
    PROVING.set(false);
}

/// Whether every property that a proof has read still has that value.
pub(crate) fn are_unchanged() -> bool {
    // SAFETY: the list holds a reference to each property's object, and is filled on this thread.
    let is_same = |(now, then): &(*mut ffi::zval, ffi::zval)| unsafe {
        kind(*now) == kind(then)
            && (kind(then) <= ffi::IS_TRUE || (**now).value.lval == then.value.lval)
    };
    READ.with_borrow(|read| read.iter().all(is_same))
}

pub(super) fn forget() {
    READ.take();
}

fn refuse_unless(is_allowed: bool) -> Result<(), Bailout> {
    match is_allowed {
        true => Ok(()),
        false => observe(Subject::Nothing, "state that may change"),
    }
}

/// # Safety
/// All that `call` points to must be valid, and this the engine's thread.
pub(super) unsafe fn check_call(call: &PendingCall) -> Result<(), Bailout> {
    if !PROVING.get() {
        return Ok(());
    }
    // SAFETY: as the caller guarantees.
    let name = unsafe { function_name(call.function) };
    let only_loads = call.arguments.len() == 1 && LOADING_FUNCTIONS.contains(&&*name);
    refuse_unless(only_loads || PURE_FUNCTIONS.contains(&&*name))
}

/// # Safety
/// `frame` must be the running one, with its position saved, and this the engine's thread.
pub(super) unsafe fn check_instruction(frame: FramePtr) -> Result<(), Bailout> {
    if !PROVING.get() {
        return Ok(());
    }
    // SAFETY: as the caller guarantees. An operand is read only where it is a value.
    refuse_unless(unsafe {
        let op = (*frame).opline;
        let first = || ffi::ox_operand(frame, op, false);
        match u32::from((*op).opcode) {
            ffi::ZEND_FETCH_OBJ_R | ffi::ZEND_FETCH_OBJ_IS => {
                note(ffi::ox_own_property(frame, op), Some(frame))
            }
            ffi::ZEND_FETCH_STATIC_PROP_R | ffi::ZEND_FETCH_STATIC_PROP_IS => {
                note(ffi::ox_own_static(op), None)
            }
            ffi::ZEND_FETCH_STATIC_PROP_FUNC_ARG => {
                !super::instructions::is_sent_by_reference(frame)
                    && note(ffi::ox_own_static(op), None)
            }
            ffi::ZEND_FETCH_DIM_R | ffi::ZEND_FETCH_DIM_IS | ffi::ZEND_ISSET_ISEMPTY_DIM_OBJ => {
                array(first()).is_some()
            }
            ffi::ZEND_ASSIGN => {
                u32::from((*op).op1_type) == ffi::IS_CV && kind(first()) != ffi::IS_REFERENCE
            }
            // A request may change where a relative path or a URL leads.
            ffi::ZEND_INCLUDE_OR_EVAL => {
                (*op).extended_value != ffi::ZEND_EVAL
                    && text(first()).is_some_and(|path| path.starts_with(b"/"))
            }
            ffi::ZEND_JMP_FRAMELESS | ffi::ZEND_FRAMELESS_ICALL_1..=ffi::ZEND_FRAMELESS_ICALL_3 => {
                true
            }
            opcode => matches!(
                opcode,
                ffi::ZEND_NOP
                    | ffi::ZEND_FREE
                    | ffi::ZEND_QM_ASSIGN
                    | ffi::ZEND_CONCAT
                    | ffi::ZEND_FAST_CONCAT
                    | ffi::ZEND_BOOL
                    | ffi::ZEND_BOOL_NOT
                    | ffi::ZEND_TYPE_CHECK
                    | ffi::ZEND_IS_IDENTICAL
                    | ffi::ZEND_IS_NOT_IDENTICAL
                    | ffi::ZEND_JMP
                    | ffi::ZEND_JMPZ
                    | ffi::ZEND_JMPNZ
                    | ffi::ZEND_JMPZ_EX
                    | ffi::ZEND_JMPNZ_EX
                    | ffi::ZEND_JMP_SET
                    | ffi::ZEND_COALESCE
                    | ffi::ZEND_INIT_FCALL
                    | ffi::ZEND_INIT_FCALL_BY_NAME
                    | ffi::ZEND_INIT_NS_FCALL_BY_NAME
                    | ffi::ZEND_INIT_METHOD_CALL
                    | ffi::ZEND_INIT_STATIC_METHOD_CALL
                    | ffi::ZEND_INIT_DYNAMIC_CALL
                    | ffi::ZEND_CHECK_FUNC_ARG
                    | ffi::ZEND_SEND_VAL
                    | ffi::ZEND_SEND_VAL_EX
                    | ffi::ZEND_SEND_VAR
                    | ffi::ZEND_SEND_VAR_EX
                    | ffi::ZEND_SEND_FUNC_ARG
                    | ffi::ZEND_DO_ICALL
                    | ffi::ZEND_DO_UCALL
                    | ffi::ZEND_DO_FCALL
                    | ffi::ZEND_DO_FCALL_BY_NAME
                    | ffi::ZEND_RECV
                    | ffi::ZEND_VERIFY_RETURN_TYPE
                    | ffi::ZEND_RETURN
                    | ffi::ZEND_DECLARE_CLASS
                    | ffi::ZEND_DECLARE_CLASS_DELAYED
            ),
        }
    })
}

/// Returns false for a property that cannot be watched. `frame` has its object as `$this`.
unsafe fn note(property: *mut ffi::zval, frame: Option<FramePtr>) -> bool {
    // SAFETY: the caller passes a property or null, and a frame only if that has an object.
    unsafe {
        if matches!(kind(property), ffi::IS_UNDEF | ffi::IS_REFERENCE) {
            return false;
        }
        READ.with_borrow_mut(|read| {
            if read.iter().all(|&(known, _)| known != property) {
                ffi::ox_add_ref(property);
                frame.inspect(|&frame| (*(*frame).This.value.obj).gc.refcount += 1);
                read.push((property, *property));
            }
        });
    }
    true
}
