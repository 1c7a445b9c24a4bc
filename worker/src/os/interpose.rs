//! The means to stand in for functions of libc.
//!
//! A function that this executable defines and exports takes the place of libc's in PHP and in
//! every library. libc's calls to itself bypass it. The root `build.rs` lists what is exported.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};

thread_local! {
    static UNHOOKED: Cell<bool> = const { Cell::new(false) };
}

/// Keeps the stand-ins from parking during `call`. It is for the server's own I/O, and for functions
/// of libc whose plug-ins may wait with a lock held.
pub(crate) fn unhooked<T>(call: impl FnOnce() -> T) -> T {
    let outer = UNHOOKED.replace(true);
    let result = call();
    UNHOOKED.set(outer);
    result
}

pub(crate) fn is_unhooked() -> bool {
    UNHOOKED.get()
}

/// Evaluates to libc's own function of this name and type. The first use looks it up, which is not
/// safe in a signal handler.
macro_rules! original {
    ($name:ident: fn($($argument:ty),*) -> $result:ty) => {{
        use ::std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
        static ADDRESS: AtomicPtr<::std::ffi::c_void> = AtomicPtr::new(::std::ptr::null_mut());
        if ADDRESS.load(Relaxed).is_null() {
            let name = concat!(stringify!($name), "\0");
            ADDRESS.store($crate::os::interpose::next_definition(name), Relaxed);
        }
        #[allow(unused_unsafe)]
        // SAFETY: the address is that of the named function, whose type the caller states.
        let function = unsafe {
            ::std::mem::transmute::<*mut ::std::ffi::c_void, unsafe extern "C" fn($($argument),*) -> $result>(
                ADDRESS.load(Relaxed),
            )
        };
        function
    }};
}
pub(crate) use original;

pub(crate) fn next_definition(name: &str) -> *mut c_void {
    let name = CStr::from_bytes_with_nul(name.as_bytes()).expect("the macro adds the NUL");
    // SAFETY: the name is a C string.
    let address = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) };
    assert!(!address.is_null(), "libc lacks {name:?}");
    address
}

/// Whether libraries bind to our definition of this name.
pub(crate) fn is_in_effect(name: &CStr) -> bool {
    // SAFETY: the name is a C string.
    unsafe {
        libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr())
            != libc::dlsym(libc::RTLD_NEXT, name.as_ptr())
    }
}

/// PHP loads extensions with `RTLD_DEEPBIND`, which would bind them past our definitions.
#[unsafe(no_mangle)]
unsafe extern "C" fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void {
    let dlopen = original!(dlopen: fn(*const c_char, c_int) -> *mut c_void);
    // SAFETY: the caller's arguments, less a flag that only orders the search for symbols.
    unsafe { dlopen(path, flags & !libc::RTLD_DEEPBIND) }
}
