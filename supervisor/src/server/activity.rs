//! Tracks whose turn it is on a connection, so that one lazy timer enforces every timeout.
//!
//! No timer is set or moved for a request that arrives and leaves promptly.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;

use crate::http::{Body, STALL_TIMEOUT};

/// Longer than the 60 s of common load balancers, which must be the first to close.
const KEEP_ALIVE_TIMEOUT: Duration = Duration::from_secs(75);

/// How long the rest of a refused request is read and dropped, so that closing the socket does not
/// reset it before the client has seen the refusal.
const LINGER_TIMEOUT: Duration = Duration::from_secs(5);

/// An HTTP/2 PING, which says nothing about the client taking its responses.
const PING_LEN: usize = 17;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Timeout {
    Handshake,
    Head,
    Stall,
    Idle,
}

struct State {
    /// Since when a request head has been arriving. For the first, since the connection opened.
    head_since: Option<Instant>,
    last_progress: Instant,
    open_requests: usize,
    /// The open requests that wait for the server, not for the client.
    server_turns: usize,
    write_blocked: bool,
    multiplexed: bool,
    /// Whether the last request had a body, of which some may still be on its way.
    may_be_sending: bool,
    lingering_since: Option<Instant>,
}

#[derive(Clone)]
pub(super) struct Activity(Arc<Mutex<State>>);

impl Activity {
    pub(super) fn new(opened: Instant, multiplexed: bool) -> Self {
        Self(Arc::new(Mutex::new(State {
            head_since: Some(opened),
            last_progress: opened,
            open_requests: 0,
            server_turns: 0,
            write_blocked: false,
            multiplexed,
            may_be_sending: false,
            lingering_since: None,
        })))
    }

    /// What the client will have failed to do, and when, if nothing changes.
    pub(super) fn deadline(&self, header_timeout: Duration) -> Option<(Instant, Timeout)> {
        let state = self.0.lock();
        Some(match (state.lingering_since, state.head_since) {
            (Some(since), _) => (since + LINGER_TIMEOUT, Timeout::Idle),
            _ if state.server_turns > 0 => return None,
            _ if state.open_requests > 0 || state.write_blocked => {
                (state.last_progress + STALL_TIMEOUT, Timeout::Stall)
            }
            (_, Some(since)) => (since + header_timeout, Timeout::Head),
            _ => (state.last_progress + KEEP_ALIVE_TIMEOUT, Timeout::Idle),
        })
    }

    pub(super) fn begin_request(&self) -> Turn {
        let mut state = self.0.lock();
        state.head_since = None;
        state.open_requests += 1;
        state.server_turns += 1;
        Turn {
            activity: self.clone(),
            server_has_it: true,
        }
    }
}

/// One open request.
pub(super) struct Turn {
    activity: Activity,
    server_has_it: bool,
}

impl Turn {
    fn set(&mut self, server_has_it: bool) {
        if std::mem::replace(&mut self.server_has_it, server_has_it) != server_has_it {
            let mut state = self.activity.0.lock();
            match server_has_it {
                true => state.server_turns += 1,
                false => state.server_turns -= 1,
            }
            state.last_progress = Instant::now();
        }
    }

    /// `unread_body` says that the response does not wait for the request's body.
    pub(super) fn respond(mut self, body: Body, unread_body: bool) -> WatchedBody {
        self.set(false);
        if unread_body {
            self.activity.0.lock().may_be_sending = true;
        }
        WatchedBody { body, turn: self }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.set(false);
        self.activity.0.lock().open_requests -= 1;
    }
}

pub(super) struct WatchedBody {
    body: Body,
    turn: Turn,
}

impl hyper::body::Body for WatchedBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let frame = Pin::new(&mut self.body).poll_frame(cx);
        self.turn.set(frame.is_pending());
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

pub(super) struct WatchedIo<Io> {
    pub(super) io: Io,
    /// Read already, to learn the protocol.
    pub(super) unread: Bytes,
    pub(super) activity: Activity,
}

impl<Io: AsyncRead + Unpin> AsyncRead for WatchedIo<Io> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if !self.unread.is_empty() {
            let len = self.unread.len().min(buffer.remaining());
            buffer.put_slice(&self.unread.split_to(len));
            return Poll::Ready(Ok(()));
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.io).poll_read(cx, buffer))?;
        let mut state = self.activity.0.lock();
        // On HTTP/2 such bytes may be any frame. There, a stalled head fails the next PING.
        if buffer.filled().len() > before && state.open_requests == 0 && !state.multiplexed {
            state.head_since.get_or_insert_with(Instant::now);
        }
        Poll::Ready(Ok(()))
    }
}

impl<Io> WatchedIo<Io> {
    fn wrote(&self, result: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        let mut state = self.activity.0.lock();
        let was_blocked = std::mem::replace(&mut state.write_blocked, result.is_pending());
        if let Poll::Ready(Ok(len)) = result
            && (was_blocked || len != PING_LEN)
        {
            state.last_progress = Instant::now();
            // A head that began behind a long response could not be read meanwhile.
            if was_blocked && state.head_since.is_some() {
                state.head_since = Some(state.last_progress);
            }
        }
        result
    }
}

impl<Io: AsyncRead + AsyncWrite + Unpin> AsyncWrite for WatchedIo<Io> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, data: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(data)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        data: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut self.io).poll_write_vectored(cx, data);
        self.wrote(result)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        if self.activity.0.lock().lingering_since.is_none() {
            ready!(Pin::new(&mut self.io).poll_shutdown(cx))?;
            let mut state = self.activity.0.lock();
            if !state.may_be_sending && state.head_since.is_none() {
                return Poll::Ready(Ok(()));
            }
            state.lingering_since = Some(Instant::now());
        }
        let mut sink = [0; 16 * 1024];
        loop {
            let mut sink = ReadBuf::new(&mut sink);
            let read = ready!(Pin::new(&mut self.io).poll_read(cx, &mut sink));
            if read.is_err() || sink.filled().is_empty() {
                return Poll::Ready(Ok(()));
            }
        }
    }
}
