//! Whether the loaded PHP library is the one whose headers this was compiled with.
//!
//! Every version of the library is called `libphp.so`, so the loader takes whichever is installed.

use std::ffi::{c_uint, c_void};

use super::supported::minor_version;
use crate::ffi;

/// Stands in for the answer of a library from before `php_version_id()`.
const LAST_WITHOUT_FUNCTION: u32 = 80200;

/// Only patch releases share the layout of the engine's structures.
pub fn check() -> Result<(), String> {
    let (built, loaded) = (built_for(), minor_version(loaded_id()));
    if built == loaded {
        return Ok(());
    }
    Err(format!(
        "it was built for PHP {built}, but libphp.so is PHP {loaded}. Build oxphp again"
    ))
}

/// Such as `8.2`.
pub fn built_for() -> String {
    minor_version(ffi::PHP_VERSION_ID)
}

fn loaded_id() -> u32 {
    // SAFETY: the name is a C string. A function of that name has this signature, and only returns
    // a constant.
    unsafe {
        let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"php_version_id".as_ptr());
        std::mem::transmute::<*mut c_void, Option<extern "C" fn() -> c_uint>>(symbol)
            .map_or(LAST_WITHOUT_FUNCTION, |version_id| version_id())
    }
}
