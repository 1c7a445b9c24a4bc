//! One JSON object per line on standard output, or plain lines on a terminal.

use std::io::IsTerminal;

use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::Variables;

/// Past this backlog lines are dropped, so that a stuck reader never holds up a request.
const BUFFERED_LINES: usize = 16 * 1024;

/// Dropping the guard writes out what is still buffered.
pub fn start(variables: &Variables) -> WorkerGuard {
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(BUFFERED_LINES)
        .finish(std::io::stdout());
    let by_level = || Targets::new().with_default(variables.log_level);
    let filter = variables.rust_log.clone().unwrap_or_else(by_level);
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
    guard
}
