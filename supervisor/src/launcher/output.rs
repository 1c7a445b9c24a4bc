//! Turns what a site's process prints into lines of the server's log.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::stat::{Mode, fchmod};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::time::{Instant, sleep_until};

/// A longer line is logged in pieces.
const MAX_LINE: u64 = 8192;
/// A process that prints more has to wait, so it cannot keep the server busy or fill its log's queue.
const LINES_PER_TURN: usize = 200;
const TURN: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub(super) enum Stream {
    Output,
    Errors,
}

/// The writing end of a pipe, which is read until its last writer has gone.
pub(super) fn into_log(
    site: &Arc<str>,
    process: Option<&str>,
    stream: Stream,
) -> io::Result<OwnedFd> {
    let (writer, reader) = pipe::pipe()?;
    let writer = writer.into_blocking_fd()?;
    // Opening /dev/stderr needs this. Only whoever holds the pipe has a path to it.
    fchmod(&writer, Mode::from_bits_truncate(0o622))?;
    let (site, process) = (site.clone(), process.map(String::from));
    tokio::spawn(async move {
        let (mut reader, site) = (BufReader::new(reader), &*site);
        loop {
            let next_turn = Instant::now() + TURN;
            for _ in 0..LINES_PER_TURN {
                let (mut line, mut limited) = (Vec::new(), (&mut reader).take(MAX_LINE));
                let Ok(1..) = limited.read_until(b'\n', &mut line).await else {
                    return;
                };
                match (String::from_utf8_lossy(&line).trim_end(), stream) {
                    ("", _) => {}
                    (line, Stream::Output) => {
                        tracing::info!(target: "php", site, process, "{line}")
                    }
                    (line, Stream::Errors) => {
                        tracing::warn!(target: "php", site, process, "{line}")
                    }
                }
            }
            sleep_until(next_turn).await;
        }
    });
    Ok(writer)
}
