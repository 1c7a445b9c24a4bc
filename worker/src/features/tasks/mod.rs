//! Async tasks: closures that run in another process.
//!
//! `dispatch`, `promises` and `awaits` are the side that hands a task out, and any PHP process
//! can be that. An *async process* is a resident worker that takes from the queue of tasks: `run`
//! is its counterpart of a request.

mod awaits;
pub(crate) mod cancellation;
mod dispatch;
mod exceptions;
mod promises;
mod run;
mod socket;
mod values;

use std::ffi::CString;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;

use php_sapi::closure::{adoption, sources};
use php_sapi::extension::Declarations;
use shm_proto::control::Resident;

use crate::config;
pub(crate) use promises::{finish_script, release_all, release_scope};
pub(crate) use run::Execution;

/// Lets this process dispatch tasks. Call it after the engine's start-up, before any script.
pub(crate) fn connect(socket: OwnedFd, is_async_process: bool) {
    socket::open(socket);
    sources::track();
    if is_async_process {
        config::become_async_process();
        adoption::enable();
        cancellation::install();
    }
}

/// What an async process runs in place of an entry file. Its loop follows when that has ended.
pub(crate) fn bootstrap_code(settings: &Resident) -> CString {
    // In hexadecimal, so that no byte of the path means anything to PHP.
    let path: String = (settings.script_real_path.as_bytes().iter())
        .map(|byte| format!("\\x{byte:02x}"))
        .collect();
    let code = match path.is_empty() {
        true => ";".into(),
        false => format!("require \"{path}\";"),
    };
    CString::new(code).expect("it is all printable")
}

pub(crate) fn declare(api: &Declarations) {
    exceptions::declare(api);
    api.function(
        "oxphp_async(Closure $closure, mixed ...$args): int",
        dispatch::dispatch,
    );
    awaits::declare(api);
}
