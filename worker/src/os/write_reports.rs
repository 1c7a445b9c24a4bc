//! Tells the supervisor which files PHP writes, while it watches paths for changes.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::mode_t;
use nix::errno::Errno;
use shm_proto::writes::{self, Write};

use crate::config;
use crate::os::{self, original};

type Text = *const c_char;

/// # Safety
/// `path` must be null or a C string.
unsafe fn report(address: &str, write: Write, path: Text) {
    if path.is_null() {
        return;
    }
    let errno = Errno::last();
    // SAFETY: as the caller guarantees.
    let path = Path::new(OsStr::from_bytes(
        unsafe { CStr::from_ptr(path) }.to_bytes(),
    ));
    // What changes is the file that a link leads to.
    let opened = (write == Write::Opened)
        .then(|| path.canonicalize().ok())
        .flatten();
    let _ = os::unhooked(|| writes::report(address, write, opened.as_deref().unwrap_or(path)));
    errno.set();
}

fn flags_write(flags: c_int) -> bool {
    flags & libc::O_ACCMODE != libc::O_RDONLY || flags & libc::O_CREAT != 0
}

/// # Safety
/// `mode` must be a C string.
unsafe fn mode_writes(mode: Text) -> bool {
    // SAFETY: as the caller guarantees.
    let mode = unsafe { CStr::from_ptr(mode) }.to_bytes();
    !mode.starts_with(b"r") || mode.contains(&b'+')
}

/// Defines each function as libc's, with a report of the paths that it `changes`. One that `opens`
/// a path says when it does so for writing, and what its result is after a failure.
macro_rules! reporting {
    ($($name:ident($($argument:ident: $type:ty),*) -> $returned:ty,
        $(changes $($changed:ident)+)? $(opens $opened:ident if $writes:expr, failing with $failure:expr)?;)*) => {
        mod originals {
            use super::*;
            $(pub(super) fn $name() -> unsafe extern "C" fn($($type),*) -> $returned {
                original!($name: fn($($type),*) -> $returned)
            })*
        }

        /// So that no request pays for the look-up, whose result a snapshot restore would undo.
        pub(crate) fn look_up_originals() {
            $(originals::$name();)*
        }

        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $returned {
            let original = originals::$name();
            let address = config::boot().and_then(|boot| boot.write_reports.as_deref());
            // SAFETY: these are the caller's own arguments, as libc's function requires them.
            unsafe {
                let Some(address) = address $(.filter(|_| $writes))? else {
                    return original($($argument),*);
                };
                $($(report(address, Write::Upcoming, $changed);)+)?
                $(report(address, Write::Upcoming, $opened);)?
                let result = original($($argument),*);
                $(if result as isize != $failure {
                    report(address, Write::Opened, $opened);
                })?
                result
            }
        })*
    };
}

// `open` is variadic, which on Linux passes an integer in the same place as a fixed argument.
reporting! {
    open(path: Text, flags: c_int, mode: mode_t) -> c_int, opens path if flags_write(flags), failing with -1;
    open64(path: Text, flags: c_int, mode: mode_t) -> c_int, opens path if flags_write(flags), failing with -1;
    fopen(path: Text, mode: Text) -> *mut c_void, opens path if mode_writes(mode), failing with 0;
    fopen64(path: Text, mode: Text) -> *mut c_void, opens path if mode_writes(mode), failing with 0;
    mkstemp(path: *mut c_char) -> c_int, opens path if true, failing with -1;
    mkstemp64(path: *mut c_char) -> c_int, opens path if true, failing with -1;
    rename(old: Text, new: Text) -> c_int, changes old new;
    link(old: Text, new: Text) -> c_int, changes old new;
    symlink(target: Text, path: Text) -> c_int, changes path;
    unlink(path: Text) -> c_int, changes path;
    remove(path: Text) -> c_int, changes path;
    mkdir(path: Text, mode: mode_t) -> c_int, changes path;
    rmdir(path: Text) -> c_int, changes path;
    chmod(path: Text, mode: mode_t) -> c_int, changes path;
    chown(path: Text, user: libc::uid_t, group: libc::gid_t) -> c_int, changes path;
    utime(path: Text, times: *const c_void) -> c_int, changes path;
}
