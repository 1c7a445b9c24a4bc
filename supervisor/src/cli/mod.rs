//! The command line: what it asks for, and every command but the server.

mod parse;
mod run;

use std::io::Write;
use std::process::ExitCode;

use shm_proto::VERSION;
use shm_proto::script::USAGE_ERROR;

use crate::privileges::UserSpec;
pub use run::Run;

const FEATURES: &str = "php, http2, tls, brotli, zstd, gzip";

pub enum Command {
    Serve { user: Option<UserSpec> },
    CheckConfig { user: Option<UserSpec> },
    Run(Run),
    Help(&'static str),
    Version,
}

impl Command {
    pub fn from_arguments() -> Result<Self, lexopt::Error> {
        let arguments: Vec<_> = std::env::args_os().skip(1).collect();
        if arguments.is_empty()
            && let Some(run) = Run::piped_by_parent()
        {
            return Ok(Self::Run(run));
        }
        parse::command(&arguments)
    }
}

pub fn print(text: &str) -> ExitCode {
    match std::io::stdout().write_all(text.as_bytes()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    }
}

pub fn print_version() -> ExitCode {
    print(&format!("oxphp {VERSION}\nfeatures: {FEATURES}\n"))
}

pub fn reject(error: &lexopt::Error) -> ExitCode {
    eprintln!("oxphp: {error}\nSee 'oxphp --help'.");
    ExitCode::from(USAGE_ERROR)
}
