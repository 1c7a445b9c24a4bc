//! Look-ups of users and groups. Modules such as SSSD's wait on a socket with a lock held.

use std::ffi::{c_char, c_int, c_void};

use crate::os::{original, unhooked};

macro_rules! never_park {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            let original = original!($name: fn($($type),*) -> $result);
            // SAFETY: the caller's arguments.
            unhooked(|| unsafe { original($($argument),*) })
        }
    )*};
}

type Buffer = *mut c_void;

never_park! {
    getpwuid(id: libc::uid_t) -> Buffer;
    getpwnam(name: *const c_char) -> Buffer;
    getgrnam(name: *const c_char) -> Buffer;
    getpwnam_r(name: *const c_char, entry: Buffer, storage: Buffer, room: usize, result: Buffer) -> c_int;
    getpwuid_r(id: libc::uid_t, entry: Buffer, storage: Buffer, room: usize, result: Buffer) -> c_int;
}
