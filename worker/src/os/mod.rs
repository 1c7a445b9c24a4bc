//! The process as the kernel and libc see it, and the means to stand in for libc's functions.

pub(crate) mod directory;
pub(crate) mod interpose;
pub(crate) mod interrupts;
pub(crate) mod process_changes;
pub(crate) mod write_reports;

use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(crate) use interpose::{is_unhooked, original, unhooked};

/// Set in a process that a script has forked. It must keep off the worker's ring and queue.
static FORKED_BY_SCRIPT: AtomicBool = AtomicBool::new(false);

pub(crate) fn notice_forks() {
    extern "C" fn in_child() {
        FORKED_BY_SCRIPT.store(true, Relaxed);
    }
    // SAFETY: the handler only sets an atomic flag.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

pub(crate) fn is_forked_by_script() -> bool {
    FORKED_BY_SCRIPT.load(Relaxed)
}

/// A process that a script has forked ends with that script.
pub(crate) fn exit_if_forked_by_script() {
    if is_forked_by_script() {
        exit_at_once(php_sapi::exit_status());
    }
}

pub(crate) fn exit_at_once(code: i32) -> ! {
    // SAFETY: it ends the process. Exit handlers would act on a half-started request, or on state
    // that belongs to the parent.
    unsafe { libc::_exit(code) }
}

/// `PHP_BINARY`: the `oxphp` beside this executable, which takes the usual arguments of `php`.
pub(crate) fn php_binary() -> anyhow::Result<CString> {
    let path = std::env::current_exe()?.with_file_name("oxphp");
    Ok(CString::new(path.into_os_string().into_vec())?)
}
