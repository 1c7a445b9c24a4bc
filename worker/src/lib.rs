//! The processes that run PHP: the prototype, which starts the engine, and the workers it forks.

mod api;
mod deadline;
mod host;
mod opcache;
mod prototype;
mod request;
mod serve;

use std::process::ExitCode;

use shm_proto::control::PROTOTYPE_ARGUMENT;

pub fn main() -> ExitCode {
    match std::env::args().nth(1).as_deref() {
        Some("--version") => {
            println!("{}", shm_proto::VERSION);
            ExitCode::SUCCESS
        }
        Some(PROTOTYPE_ARGUMENT) => prototype::main(),
        _ => {
            eprintln!("oxphp-worker is started by oxphp; run that instead");
            ExitCode::FAILURE
        }
    }
}
