//! One JSON object per line on standard output, or plain lines on a terminal.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use shm_proto::spans::shorten;
use tracing::field::{Field, display};
use tracing::{Event, Level, Subscriber};
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;

use super::site_label::WithSite;
use crate::config::{AccessLog, LogSettings};

const ACCESS_LOG: &str = "access_log";
const HTTP2_LIBRARY: &str = "h2::server";
/// Past this backlog lines are dropped, so that a stuck reader never holds up a request.
const BUFFERED_LINES: usize = 16 * 1024;
/// How long the reader has for the last lines.
const EXIT_TIME: Duration = Duration::from_millis(1500);

static DROPPED: OnceLock<ErrorCounter> = OnceLock::new();

pub fn dropped_lines() -> u64 {
    DROPPED
        .get()
        .map_or(0, |count| count.dropped_lines() as u64)
}

/// Standard output, without the lock that a stuck write would hold against the rest of the process.
struct Output {
    file: Option<File>,
    reported: u64,
}

impl Write for Output {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        (self.file.as_mut()).map_or(Ok(line.len()), |file| file.write(line))
    }

    /// Called whenever the backlog has gone, so there is room for this line.
    fn flush(&mut self) -> io::Result<()> {
        let lines = dropped_lines() - self.reported;
        if lines > 0 {
            self.reported += lines;
            tracing::warn!(
                lines,
                "Log lines were dropped, because the log's reader was too slow"
            );
        }
        Ok(())
    }
}

/// Dropping it writes out what is still buffered, as far as the reader takes it in time.
pub struct Guard(Option<WorkerGuard>);

impl Drop for Guard {
    fn drop(&mut self) {
        let (guard, (done, finished)) = (self.0.take(), mpsc::channel::<()>());
        // When the library gives up, it says so on the very output that is stuck.
        let _ = std::thread::Builder::new().spawn(move || drop((guard, done)));
        let _ = finished.recv_timeout(EXIT_TIME);
    }
}

/// Why a request was refused before the server saw it.
pub fn malformed_request(remote_ip: Option<std::net::IpAddr>, cause: &str) {
    let (remote_ip, cause) = (remote_ip.map(display), shorten(cause.as_bytes(), 256));
    tracing::info!(remote_ip, cause, "Refused a malformed request");
}

/// The HTTP/2 library resets a malformed request by itself, and says why only in its debug log.
struct Http2Refusals;

impl<S: Subscriber> tracing_subscriber::Layer<S> for Http2Refusals {
    fn event_enabled(&self, event: &Event, _: Context<S>) -> bool {
        let is_ours = event.metadata().target() == HTTP2_LIBRARY;
        if is_ours {
            event.record(&mut |_: &Field, value: &dyn std::fmt::Debug| {
                if let Some(cause) = format!("{value:?}").strip_prefix("malformed headers: ") {
                    malformed_request(None, cause);
                }
            });
        }
        !is_ours
    }
}

pub fn start(settings: &LogSettings) -> Guard {
    let file = io::stdout()
        .as_fd()
        .try_clone_to_owned()
        .ok()
        .map(File::from);
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(BUFFERED_LINES)
        .finish(Output { file, reported: 0 });
    DROPPED.get_or_init(|| writer.error_counter());
    // quinn warns of single packets, which anyone can send.
    let default = Targets::new().with_target("quinn", Level::ERROR);
    let mut filter =
        (settings.rust_log.clone()).unwrap_or_else(|| default.with_default(settings.log_level));
    // Only a directive with exactly its name governs the access log.
    if !filter.iter().any(|(target, _)| target == ACCESS_LOG) {
        filter = filter.with_target(ACCESS_LOG, Level::INFO);
    }
    let silenced =
        settings.access_log != AccessLog::Off && !filter.would_enable(ACCESS_LOG, &Level::INFO);
    let (shows_warnings, written) = (
        filter.would_enable(module_path!(), &Level::WARN),
        filter.to_string(),
    );
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        .with_target(false);
    let lines = match std::io::stdout().is_terminal() {
        true => (lines.map_event_format(|format| WithSite {
            format,
            is_json: false,
        }))
        .boxed(),
        false => (lines.json().with_current_span(false))
            .map_event_format(|format| WithSite {
                format,
                is_json: true,
            })
            .boxed(),
    };
    tracing_subscriber::registry()
        .with(lines)
        .with(Http2Refusals)
        .with(filter.with_target(HTTP2_LIBRARY, Level::DEBUG))
        .init();
    if silenced {
        const PROBLEM: &str = "ACCESS_LOG is set but the log filter drops the access_log target; remove it from RUST_LOG";
        let access_log = settings.access_log.name();
        match shows_warnings {
            true => tracing::warn!(access_log, filter = written, "{PROBLEM}"),
            false => eprintln!("{PROBLEM} (access_log={access_log}, filter={written})"),
        }
    }
    Guard(Some(guard))
}
