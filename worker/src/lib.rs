//! The processes that run PHP: the prototype, which starts the engine, and the workers it forks;
//! or a single process for a command-line script.

mod api;
mod apm;
mod claims;
mod coroutine;
mod decorators;
mod directory;
mod hooks;
mod host;
mod interpose;
mod interrupts;
mod opcache;
mod process_changes;
mod profiler;
mod prototype;
mod request;
mod resident;
mod runtime;
mod scheduler;
mod script;
mod script_settings;
mod serve;
mod server;
mod session_cleaner;
mod shared;
mod snapshot;
mod spans;
mod tasks;
mod write_reports;

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStringExt;
use std::process::ExitCode;

use shm_proto::control::PROTOTYPE_ARGUMENT;
use shm_proto::script::SCRIPT_ARGUMENT;

pub fn main() -> ExitCode {
    // Started through a descriptor, the process would be named after its number.
    let _ = nix::sys::prctl::set_name(c"oxphp-worker");
    interrupts::die_of_faults();
    write_reports::look_up_originals();
    if let Err(mismatch) = php_sapi::compat::version::check() {
        eprintln!("oxphp-worker cannot run: {mismatch}");
        return ExitCode::FAILURE;
    }
    let mut arguments = std::env::args_os().skip(1);
    match arguments.next().as_deref().and_then(OsStr::to_str) {
        Some("--version") => {
            println!("{}", shm_proto::VERSION);
            ExitCode::SUCCESS
        }
        Some(PROTOTYPE_ARGUMENT) => prototype::main(),
        Some(SCRIPT_ARGUMENT) => script::main(arguments),
        _ => {
            eprintln!("oxphp-worker is started by oxphp; run that instead");
            ExitCode::FAILURE
        }
    }
}

/// `PHP_BINARY`: the `oxphp` beside this executable, which takes the usual arguments of `php`.
fn php_binary() -> anyhow::Result<CString> {
    let path = std::env::current_exe()?.with_file_name("oxphp");
    Ok(CString::new(path.into_os_string().into_vec())?)
}
