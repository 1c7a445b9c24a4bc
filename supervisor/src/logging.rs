//! One JSON object per line on standard output, or plain lines on a terminal.

use std::io::IsTerminal;

use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::Variables;
use crate::metrics::AccessLog;

const ACCESS_LOG: &str = "access_log";

/// Past this backlog lines are dropped, so that a stuck reader never holds up a request.
const BUFFERED_LINES: usize = 16 * 1024;

/// Dropping the guard writes out what is still buffered.
pub fn start(variables: &Variables) -> WorkerGuard {
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(BUFFERED_LINES)
        .finish(std::io::stdout());
    let mut filter = (variables.rust_log.clone())
        .unwrap_or_else(|| Targets::new().with_default(variables.log_level));
    // Only a directive with exactly its name governs the access log.
    if !filter.iter().any(|(target, _)| target == ACCESS_LOG) {
        filter = filter.with_target(ACCESS_LOG, Level::INFO);
    }
    let silenced =
        variables.access_log != AccessLog::Off && !filter.would_enable(ACCESS_LOG, &Level::INFO);
    let (shows_warnings, written) = (
        filter.would_enable(module_path!(), &Level::WARN),
        filter.to_string(),
    );
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        .with_target(false);
    let lines = match std::io::stdout().is_terminal() {
        true => lines.boxed(),
        false => lines.json().with_current_span(false).boxed(),
    };
    tracing_subscriber::registry()
        .with(lines)
        .with(filter)
        .init();
    if silenced {
        const PROBLEM: &str = "ACCESS_LOG is set but the log filter drops the access_log target; remove it from RUST_LOG";
        let access_log = variables.access_log.name();
        match shows_warnings {
            true => tracing::warn!(access_log, filter = written, "{PROBLEM}"),
            false => eprintln!("{PROBLEM} (access_log={access_log}, filter={written})"),
        }
    }
    guard
}
