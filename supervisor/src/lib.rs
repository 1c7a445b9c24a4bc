//! The `oxphp` process: configuration, listeners, HTTP and the worker pool. It runs no PHP.

mod compression;
mod config;
mod disk;
mod http;
mod logging;
mod php;
mod pool;
mod routing;
mod server;
mod static_files;
mod tls;

use std::process::ExitCode;

pub use mimalloc::MiMalloc as Allocator;

use config::{Config, Report, Variables};

pub fn main() -> ExitCode {
    let mut report = Report::default();
    let variables = Variables::from_environment(&mut report);
    let _log_writer = logging::start(&variables);
    let config = Config::resolve(variables, &mut report);
    report.log();
    match config.map(server::run) {
        Some(Ok(())) => ExitCode::SUCCESS,
        Some(Err(error)) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
        None => ExitCode::FAILURE,
    }
}
