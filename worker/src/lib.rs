//! The processes that run PHP: the prototype, which starts the engine, and the workers it forks;
//! or a single process for a command-line script.
//!
//! The modules are listed in layers, from the top down. None imports from a layer above it.

mod process;

mod modes;

mod lifecycle;

mod api;
mod frameworks;

mod features;

mod scheduler;

mod channel;

mod os;

mod config;

use std::ffi::OsStr;
use std::process::ExitCode;

use shm_proto::control::PROTOTYPE_ARGUMENT;
use shm_proto::script::SCRIPT_ARGUMENT;

pub fn main() -> ExitCode {
    // Started through a descriptor, the process would be named after its number.
    let _ = nix::sys::prctl::set_name(c"oxphp-worker");
    os::interrupts::die_of_faults();
    os::write_reports::look_up_originals();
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
        Some(PROTOTYPE_ARGUMENT) => process::prototype::main(),
        Some(SCRIPT_ARGUMENT) => modes::script::main(arguments),
        _ => {
            eprintln!("oxphp-worker is started by oxphp; run that instead");
            ExitCode::FAILURE
        }
    }
}
