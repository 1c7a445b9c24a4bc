//! The command line, and what each command does.

mod check;
mod parse;
mod route;
mod run;
mod task_pool;

use std::io::Write;
use std::process::ExitCode;

use shm_proto::VERSION;
use shm_proto::script::USAGE_ERROR;

use crate::config::{Report, Settings};
use crate::privileges::{Privileges, UserSpec};
use crate::server::{self, Prepared};
use crate::telemetry::logging;
use crate::tls;
use route::RouteCommand;
use run::RunCommand;

const FEATURES: &str = "php, http2, tls, brotli, zstd, gzip";

enum Command {
    Serve { user: Option<UserSpec> },
    CheckConfig { user: Option<UserSpec> },
    Route(Box<RouteCommand>),
    Run(RunCommand),
    Help(&'static str),
    Version,
}

pub fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    match arguments.first() {
        Some(first) if first == tls::reader::ARGUMENT => return tls::reader::main(),
        None if RunCommand::is_piped_by_parent() => return RunCommand::from_stdin().exec(),
        _ => {}
    }
    match parse::command(&arguments) {
        Ok(Command::Serve { user }) => serve(user.as_ref()),
        Ok(Command::CheckConfig { user }) => check::check(user.as_ref()),
        Ok(Command::Route(route)) => route.exec(),
        Ok(Command::Run(run)) => run.exec(),
        Ok(Command::Help(text)) => print(text),
        Ok(Command::Version) => print(&format!("oxphp {VERSION}\nfeatures: {FEATURES}\n")),
        Err(error) => {
            eprintln!("oxphp: {error}\nSee 'oxphp --help'.");
            ExitCode::from(USAGE_ERROR)
        }
    }
}

fn serve(user: Option<&UserSpec>) -> ExitCode {
    let mut report = Report::default();
    // Before logging, which starts the first thread.
    let privileges = Privileges::prepare(user).map_err(|error| format!("{error:#}"));
    let privileges = report.check(privileges).unwrap_or_default();
    report.warnings.extend(privileges.warning.clone());
    let settings = Settings::from_environment(&mut report);
    let _log_writer = logging::start(&settings.server.log);
    let prepared = Prepared::new(settings, &mut report);
    report.log();
    match prepared.map(|prepared| server::run(prepared, &privileges)) {
        Some(Ok(())) => return ExitCode::SUCCESS,
        Some(Err(error)) => tracing::error!("{error:#}"),
        None => {}
    }
    ExitCode::FAILURE
}

fn print(text: &str) -> ExitCode {
    let written = std::io::stdout().write_all(text.as_bytes());
    ExitCode::from(u8::from(written.is_err()))
}
