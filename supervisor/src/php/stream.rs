//! Relays a running script's output to its client, through a spool file if the client is slow.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use shm_proto::frame::{MAX_CHUNK, Progress};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::Buffers;
use crate::disk::{self, Lease, Spool};
use crate::http::{Body, STALL_TIMEOUT};
use crate::pools::{Call, Delivery};

/// How long a client may hold up a worker in all, before its response goes to disk instead. A
/// fast client thus never causes a disk write.
const PATIENCE: Duration = Duration::from_millis(50);

/// Why a response streams.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Events,
    Flushed,
    /// It outgrew the buffer, and went out with this status.
    Long {
        status: u16,
    },
}

struct Spooled {
    spool: Spool,
    lease: Lease,
    sent: u64,
}

/// Output leaves in this order: `opening`, then `spooled`, then `chunks`.
pub(super) struct Relay {
    /// `None` once the script's output has ended.
    call: Option<Call>,
    opening: Option<Bytes>,
    spooled: Option<Spooled>,
    /// These still count against the script's window, which is what bounds them.
    chunks: VecDeque<Bytes>,
    /// What is left of a declared `Content-Length`.
    owed: Option<u64>,
    kind: Kind,
    broken: bool,
    may_spool: bool,
    waited: Duration,
    buffers: Arc<Buffers>,
}

impl Relay {
    pub(super) fn start(
        call: Option<Call>,
        opening: Bytes,
        length: Option<u64>,
        kind: Kind,
        buffers: Arc<Buffers>,
    ) -> Body {
        let relay = Self {
            call,
            owed: length.map(|length| length - opening.len() as u64),
            opening: Some(opening).filter(|opening| !opening.is_empty()),
            spooled: None,
            chunks: VecDeque::new(),
            broken: false,
            kind,
            may_spool: kind != Kind::Events,
            waited: Duration::ZERO,
            buffers,
        };
        let (client, mut chunks) = mpsc::channel(2);
        tokio::spawn(relay.run(client));
        // Only an explicit `None` is a clean end. Any other way to stop cuts the response.
        Body::stream(futures_util::stream::poll_fn(move |cx| {
            chunks.poll_recv(cx).map(|chunk| match chunk {
                Some(chunk) => Option::map(chunk, Ok),
                None => Some(Err(io::Error::other("the response was cut short"))),
            })
        }))
    }

    async fn run(mut self, client: mpsc::Sender<Option<Bytes>>) {
        let mut last_progress = Instant::now();
        loop {
            let has_output =
                self.opening.is_some() || self.spooled.is_some() || !self.chunks.is_empty();
            if !has_output && self.call.is_none() {
                if !self.broken && self.owed.is_none_or(|owed| owed == 0) {
                    let _ = client.send(None).await;
                }
                return;
            }
            let holds_up_script = self.may_spool && self.call.is_some() && !self.chunks.is_empty();
            let started = Instant::now();
            tokio::select! {
                biased;
                permit = client.reserve(), if has_output => {
                    let (Ok(permit), Ok(chunk)) = (permit, self.take_output().await) else { return };
                    permit.send(Some(chunk));
                    last_progress = Instant::now();
                }
                delivery = async { self.call.as_mut().expect("checked below").next().await }, if self.call.is_some() => {
                    self.accept(delivery);
                }
                () = client.closed() => return,
                () = until(started + PATIENCE.saturating_sub(self.waited)), if holds_up_script => self.spool_chunk().await,
                () = until(last_progress + STALL_TIMEOUT), if has_output => return,
            }
            let now = Instant::now();
            if holds_up_script {
                self.waited += now - started;
            }
            if !has_output {
                last_progress = now;
            }
        }
    }

    fn accept(&mut self, delivery: Delivery) {
        let Ok(output) = delivery else {
            (self.call, self.broken) = (None, true);
            return;
        };
        let mut chunk = Bytes::from(output.payload);
        if let Some(owed) = &mut self.owed {
            chunk.truncate((*owed).min(chunk.len() as u64) as usize);
            *owed -= chunk.len() as u64;
        }
        if !chunk.is_empty() {
            self.chunks.push_back(chunk);
        }
        // A failure that came too late for the status must not leave an export looking whole.
        let failed = matches!(self.kind, Kind::Long { status } if status != output.status.code());
        self.broken = failed || output.progress == Progress::Broken;
        let more = output.progress.goes_on();
        if let Some(call) = self.call.take_if(|_| !more || self.owed == Some(0)) {
            call.discard();
        }
    }

    fn pop_chunk(&mut self) -> Bytes {
        let chunk = self.chunks.pop_front().unwrap_or_default();
        if let Some(call) = &self.call {
            call.grant(chunk.len());
        }
        chunk
    }

    async fn take_output(&mut self) -> io::Result<Bytes> {
        if let Some(opening) = self.opening.take() {
            return Ok(opening);
        }
        let Some(Spooled { spool, sent, .. }) = &mut self.spooled else {
            return Ok(self.pop_chunk());
        };
        let len = (spool.len - *sent).min(MAX_CHUNK as u64);
        let chunk = (disk::read(spool.file(), *sent, len as usize).await)
            .inspect_err(|error| tracing::error!(%error, "Cannot read a spooled response"))?;
        *sent += len;
        if *sent == spool.len {
            self.spooled = None;
        }
        Ok(chunk)
    }

    /// Moves the oldest chunk to disk. If that is impossible, the script waits for the client.
    async fn spool_chunk(&mut self) {
        match self.try_spool_chunk().await {
            Ok(true) => _ = self.pop_chunk(),
            Ok(false) => self.may_spool = false,
            Err(error) => {
                tracing::warn!(%error, "Cannot spool a response to TMPDIR; the script waits instead");
                self.may_spool = false;
            }
        }
        self.spooled.take_if(|spooled| spooled.spool.len == 0);
    }

    async fn try_spool_chunk(&mut self) -> io::Result<bool> {
        let spooled = match &mut self.spooled {
            Some(spooled) => spooled,
            None => self.spooled.insert(Spooled {
                spool: Spool::create(&self.buffers.directory).await?,
                lease: self.buffers.response_spool.lease(),
                sent: 0,
            }),
        };
        let chunk = self.chunks[0].clone();
        let allowed = spooled.lease.try_grow(chunk.len() as u64);
        if allowed {
            spooled.spool.append(chunk).await?;
        }
        Ok(allowed)
    }
}

/// Unlike a timer, this takes no millisecond for a moment that has passed.
async fn until(moment: Instant) {
    if moment > Instant::now() {
        sleep_until(moment).await;
    }
}
