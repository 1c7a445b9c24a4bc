//! What a fatal error leaves half done in values that outlive its request. The shim clears the marks
//! that it can reach. The rest is noted here, and costs the process.

use std::cell::Cell;

use crate::ffi::{FramePtr, StringPtr};
use crate::frame::runs_php;
use crate::{ffi, table};

/// These mark the arrays and objects that they are inside, to notice recursion.
const GUARDING_FUNCTIONS: [&[u8]; 9] = [
    b"array_walk_recursive",
    b"debug_zval_dump",
    b"filter_var",
    b"filter_var_array",
    b"http_build_query",
    b"json_encode",
    b"print_r",
    b"var_dump",
    b"var_export",
];

/// These refuse changes while they call back.
const LOCKING_CLASSES: [&[u8]; 4] = [
    b"ArrayIterator",
    b"ArrayObject",
    b"SplHeap",
    b"SplPriorityQueue",
];

thread_local! {
    static DAMAGE: Cell<Option<&'static str>> = const { Cell::new(None) };
}

pub(crate) fn note(place: &'static str) {
    DAMAGE.set(Some(place));
}

/// Where a contained fatal error has struck since the last call, if it has left the process unfit.
pub fn take_damage() -> Option<&'static str> {
    DAMAGE.take()
}

/// The class and the name of a built-in function. Either may be empty.
unsafe fn names<'a>(frame: FramePtr) -> (&'a [u8], &'a [u8]) {
    // SAFETY: the callers pass a live frame with a function.
    unsafe {
        let function = &(*(*frame).func).common;
        let text = |name: StringPtr| name.as_ref().map_or(&[][..], |_| table::bytes(name));
        let class = (function.scope.as_ref()).map_or(&[][..], |class| text(class.name));
        (class, text(function.function_name))
    }
}

fn is_curl(function: &[u8]) -> bool {
    function.starts_with(b"curl_")
}

unsafe fn damage_in_builtin(frame: FramePtr, calls_back: bool) -> Option<&'static str> {
    // SAFETY: the caller passes a live frame of a built-in function.
    match unsafe { names(frame) } {
        (b"", function) if GUARDING_FUNCTIONS.contains(&function) => {
            // SAFETY: as above.
            unsafe { ffi::ox_unguard_everything(frame) };
            None
        }
        _ if !calls_back => None,
        (class, _) if LOCKING_CLASSES.contains(&class) => {
            Some("inside a callback of an SPL container, which stays locked")
        }
        (_, function) => is_curl(function).then_some("inside a cURL callback"),
    }
}

/// For the instruction that has called the code which failed.
fn damage_beneath(op: &ffi::zend_op) -> Option<&'static str> {
    match (op.opcode.into(), op.extended_value) {
        // Its name is taken, so it can be neither used nor loaded again.
        (ffi::ZEND_DECLARE_CLASS | ffi::ZEND_DECLARE_CLASS_DELAYED, _) => {
            Some("in the middle of a class declaration")
        }
        (ffi::ZEND_INCLUDE_OR_EVAL, ffi::ZEND_INCLUDE_ONCE | ffi::ZEND_REQUIRE_ONCE) => {
            Some("inside a file that is included only once")
        }
        _ => None,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ox_inspect_failed_frame(frame: FramePtr, calls_back: bool) {
    // SAFETY: the shim passes a live frame with a function, on the engine's thread.
    let damage = unsafe {
        // The initializer may have changed its one argument, so another fiber's object can be taken
        // for its own.
        let this = (*frame).This;
        let may_initialize = this.u1.type_info & ffi::ZEND_CALL_TOP != 0 && this.u2.num_args == 1;
        if may_initialize && ffi::ox_has_half_made_lazy_object() {
            note("inside the initializer of a lazy object, which stays half made");
        }
        match runs_php(frame) {
            true => calls_back
                .then(|| damage_beneath(&*(*frame).opline))
                .flatten(),
            false => damage_in_builtin(frame, calls_back),
        }
    };
    damage.into_iter().for_each(note);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ox_may_release_call(frame: FramePtr) -> bool {
    // SAFETY: the shim passes a live frame of a built-in function, on the engine's thread.
    unsafe {
        let function = &(*(*frame).func).internal_function;
        // Our own functions catch the bailout, and go on using their arguments for a moment.
        let is_ours = function.module == ffi::ox_module;
        // SplFileObject's, for one, lends its arguments to the unfinished object.
        let constructs = function.fn_flags & ffi::ZEND_ACC_CTOR != 0;
        let (class, name) = names(frame);
        // A fiber's stack is still in use.
        !is_ours && !constructs && !is_curl(name) && class != b"Fiber"
    }
}
