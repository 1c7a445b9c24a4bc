//! A WebSocket's transport, which bounds what the codec above it can be made to hold.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::boundaries::Boundaries;
use crate::disk::{Budget, Lease};
use crate::http::Upgraded;
use crate::topics::Closing;

/// A message up to this size needs no share of the budget.
const SMALL_MESSAGE: u64 = 32 * 1024;

pub(super) struct Wire {
    pub(super) io: Box<dyn Upgraded>,
    boundaries: Boundaries,
    /// With frame headers, since empty fragments could otherwise come for ever.
    max_unfinished: u64,
    memory: Budget,
    lease: Option<Lease>,
    /// The most that the codec has had to hold. Its buffer never shrinks.
    peak: u64,
    /// Why it reads no more. An error would keep the codec from sending a close frame.
    pub(super) refusal: Option<Closing>,
    is_blocked: bool,
    /// The client has begun or ended a message, or has made room for more.
    pub(super) has_stirred: bool,
}

impl Wire {
    pub(super) fn new(io: Box<dyn Upgraded>, max_message_bytes: usize, memory: Budget) -> Self {
        Self {
            io,
            boundaries: Boundaries::default(),
            max_unfinished: 2 * max_message_bytes as u64 + SMALL_MESSAGE,
            memory,
            lease: None,
            peak: SMALL_MESSAGE,
            refusal: None,
            is_blocked: false,
            has_stirred: false,
        }
    }

    pub(super) fn is_between_messages(&self) -> bool {
        self.boundaries.unfinished() == 0
    }

    /// Call it when the codec has been dropped.
    pub(super) fn release_memory(&mut self) {
        (self.lease, self.peak) = (None, SMALL_MESSAGE);
    }

    fn note_read(&mut self, bytes: &[u8]) {
        // Counted before advancing, since one read may bring nearly all of a large message.
        let held = self.boundaries.unfinished() + bytes.len() as u64;
        let growth = held.saturating_sub(self.peak);
        self.peak += growth;
        self.boundaries.advance(bytes);
        let unfinished = self.boundaries.unfinished();
        // A message that only trickles in must not keep its memory for ever.
        self.has_stirred |= unfinished <= bytes.len() as u64;
        if unfinished > self.max_unfinished {
            self.refusal = Some(Closing::TOO_BIG);
        } else if growth > 0
            && !(self.lease.get_or_insert_with(|| self.memory.lease())).try_grow(growth)
        {
            self.refusal = Some(Closing::OVERLOADED);
        }
    }
}

impl AsyncRead for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.refusal.is_some() {
            return Poll::Pending;
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.io).poll_read(cx, buffer))?;
        self.note_read(&buffer.filled()[before..]);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Wire {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, data: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(data)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        data: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.io).poll_write_vectored(cx, data);
        let was_blocked = std::mem::replace(&mut self.is_blocked, written.is_pending());
        self.has_stirred |= was_blocked && written.is_ready();
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
