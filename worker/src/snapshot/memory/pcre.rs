//! Leaves room in the memory of PCRE's JIT compiler, which otherwise maps more for a new pattern.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;

type Code = *mut c_void;
type Compile = unsafe extern "C" fn(*const u8, usize, u32, &mut c_int, &mut usize, Code) -> Code;

/// # Safety
/// `F` must be the type of the named function.
unsafe fn function<F>(name: &CStr) -> Option<F> {
    // SAFETY: the name is a C string, and the caller vouches for the type.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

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
            let [large, _small] = ["(a|b+)c".repeat(500), "a".into()].map(|text| {
                let code = parse(text.as_ptr(), text.len(), 0, &mut 0, &mut 0, null_mut());
                jit(code, JIT_COMPLETE);
                code
            });
            free(large);
        }
    }
}
