//! Leaves room in the memory of PCRE's JIT compiler, which otherwise maps more for a new pattern.

use std::ffi::{CString, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::modes::snapshot::libraries::function;

type Code = *mut c_void;
type Compile = unsafe extern "C" fn(*const u8, usize, u32, &mut c_int, &mut usize, Code) -> Code;

/// The small pattern of the last call.
static ANCHOR: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

/// From PHP's own copy of the library, or else from the system's.
///
/// # Safety
/// As for [`function`].
unsafe fn pcre<F: Copy>(name: &str) -> Option<F> {
    let names = [format!("php_pcre2_{name}"), format!("pcre2_{name}_8")];
    // SAFETY: as the caller guarantees.
    (names.into_iter()).find_map(|name| unsafe { function(&CString::new(name).ok()?) })
}

/// Compiles a large pattern and frees it. A small one, which lands behind it, keeps the memory
/// mapped.
pub(super) fn reserve_room() {
    const JIT_COMPLETE: u32 = 1;
    if php_sapi::connection::setting(c"pcre.jit", false) == 0 {
        return;
    }
    // SAFETY: the types are those of `pcre2.h`. Its functions take null for a failed compilation.
    unsafe {
        if let Some(parse) = pcre::<Compile>("compile")
            && let Some(jit) = pcre::<unsafe extern "C" fn(Code, u32) -> c_int>("jit_compile")
            && let Some(free) = pcre::<unsafe extern "C" fn(Code)>("code_free")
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
