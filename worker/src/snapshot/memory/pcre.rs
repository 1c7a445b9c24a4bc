//! Leaves room in the memory of PCRE's JIT compiler, which otherwise maps more for a new pattern.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::snapshot::libraries::function;

type Code = *mut c_void;
type Compile = unsafe extern "C" fn(*const u8, usize, u32, &mut c_int, &mut usize, Code) -> Code;

/// The small pattern of the last call.
static ANCHOR: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

/// Compiles a large pattern and frees it. A small one, which lands behind it, keeps the memory
/// mapped. It does nothing for a PHP that has its own copy of the library.
pub(super) fn reserve_room() {
    const JIT_COMPLETE: u32 = 1;
    if php_sapi::connection::setting(c"pcre.jit", false) == 0 {
        return;
    }
    // SAFETY: the types are those of `pcre2.h`. Its functions take null for a failed compilation.
    unsafe {
        if let Some(parse) = function::<Compile>(c"pcre2_compile_8")
            && let Some(jit) =
                function::<unsafe extern "C" fn(Code, u32) -> c_int>(c"pcre2_jit_compile_8")
            && let Some(free) = function::<unsafe extern "C" fn(Code)>(c"pcre2_code_free_8")
        {
            free(ANCHOR.swap(null_mut(), Relaxed));
            let [large, small] = ["(a|b+)c".repeat(500), "a".into()].map(|text| {
                let code = parse(text.as_ptr(), text.len(), 0, &mut 0, &mut 0, null_mut());
                jit(code, JIT_COMPLETE);
                code
            });
            free(large);
            ANCHOR.store(small, Relaxed);
        }
    }
}
