//! The supervisor's end of one PHP process's task socket.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream as StdStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use shm_proto::tasks::{HEADER_LEN, Order, Prefix, Report};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::TaskTracker;

use super::promise::Promise;
use crate::pools::TaskSubmitter;

/// Never reused, so a late outcome cannot be taken for another task's.
static LAST_PROMISE: AtomicU64 = AtomicU64::new(0);

/// Holds one outcome at most for each task that the caller has started since it last read.
pub(super) type Outbox = mpsc::UnboundedSender<(Report, u64, Vec<u8>)>;

/// Returns the caller's end.
pub fn open_socket(submitter: TaskSubmitter) -> io::Result<OwnedFd> {
    let (ours, theirs) = StdStream::pair()?;
    ours.set_nonblocking(true)?;
    let (reader, writer) = UnixStream::from_std(ours)?.into_split();
    tokio::spawn(
        async move { serve_socket(&submitter, &mut BufReader::new(reader), writer).await },
    );
    Ok(theirs.into())
}

/// Returns when the caller has gone, or with its tasks if it has ordered `Finish`.
pub async fn serve_socket(
    submitter: &TaskSubmitter,
    reader: &mut BufReader<OwnedReadHalf>,
    writer: OwnedWriteHalf,
) -> Option<TaskTracker> {
    let (outbox, reports) = mpsc::unbounded_channel();
    tokio::spawn(send_reports(writer, reports));
    // Dropping one releases its promise.
    let mut cancellers = HashMap::new();
    let tasks = TaskTracker::new();
    loop {
        let (header, body) = read_order(reader).await?;
        match header.kind {
            Order::Dispatch => match Promise::start(submitter, Arc::new((body, None))) {
                Ok(promise) => {
                    let id = LAST_PROMISE.fetch_add(1, Relaxed) + 1;
                    let (canceller, verdict) = oneshot::channel();
                    cancellers.insert(id, canceller);
                    _ = outbox.send((Report::Accepted, id, Vec::new()));
                    tasks.spawn(promise.keep(id, outbox.clone(), verdict));
                }
                Err(why) => _ = outbox.send((Report::Refused, 0, why.into())),
            },
            Order::Cancel => _ = cancellers.remove(&header.promise).map(|it| it.send(())),
            Order::Release => _ = cancellers.remove(&header.promise),
            Order::Finish => return tasks.close().then_some(tasks),
        }
    }
}

async fn read_order(reader: &mut BufReader<OwnedReadHalf>) -> Option<(Prefix<Order>, Vec<u8>)> {
    let mut header = [0; HEADER_LEN];
    reader.read_exact(&mut header).await.ok()?;
    let header = Prefix::decode(&header)
        .inspect_err(|violation| tracing::error!(%violation, "A PHP process broke its task line"))
        .ok()?;
    let mut body = vec![0; header.body_len];
    reader.read_exact(&mut body).await.ok()?;
    Some((header, body))
}

async fn send_reports(
    writer: OwnedWriteHalf,
    mut reports: mpsc::UnboundedReceiver<(Report, u64, Vec<u8>)>,
) -> io::Result<()> {
    let mut writer = BufWriter::new(writer);
    while let Some((kind, promise, body)) = reports.recv().await {
        (writer.write_all(&Prefix::encode(kind, promise, body.len()))).await?;
        writer.write_all(&body).await?;
        if reports.is_empty() {
            writer.flush().await?;
        }
    }
    // Only the end of the process may tell a command-line script that all is over.
    writer.into_inner().forget();
    Ok(())
}
