//! The `oxphp` process: configuration, listeners, HTTP and the worker pool. It runs no PHP.

mod admission;
mod allocator;
mod children;
mod cli;
mod compression;
mod config;
mod disk;
mod http;
mod internal;
mod logging;
mod metrics;
mod outbound;
mod php;
mod pool;
mod privileges;
mod profiler;
mod recording;
mod routing;
mod server;
mod shared;
mod static_files;
mod tasks;
mod tls;
mod traces;
mod worker_executable;

use std::process::ExitCode;

pub use allocator::Allocator;
use cli::Command;
use config::{Config, Report, Variables};
use privileges::{Privileges, UserSpec};

pub fn main() -> ExitCode {
    if std::env::args_os()
        .nth(1)
        .is_some_and(|first| first == tls::reader::ARGUMENT)
    {
        return tls::reader::main();
    }
    match Command::from_arguments() {
        Ok(Command::Serve { user }) => serve(user),
        Ok(Command::CheckConfig { user }) => config::check(user.as_ref()),
        Ok(Command::Run(run)) => run.exec(),
        Ok(Command::Help(text)) => cli::print(text),
        Ok(Command::Version) => cli::print_version(),
        Err(error) => cli::reject(&error),
    }
}

fn serve(user: Option<UserSpec>) -> ExitCode {
    let mut report = Report::default();
    // Before logging, which starts the first thread.
    let privileges = Privileges::prepare(user.as_ref()).map_err(|error| format!("{error:#}"));
    let privileges = report.check(privileges).unwrap_or_default();
    report.warnings.extend(privileges.warning.clone());
    let variables = Variables::from_environment(&mut report);
    let _log_writer = logging::start(&variables);
    let config = Config::resolve(variables, &mut report);
    report.log();
    match config.map(|config| server::run(config, &privileges)) {
        Some(Ok(())) => ExitCode::SUCCESS,
        Some(Err(error)) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
        None => ExitCode::FAILURE,
    }
}
