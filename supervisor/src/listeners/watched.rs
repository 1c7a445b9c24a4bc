//! The socket and the response body, wrapped so that they report to the connection's activity.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use nix::sys::socket::{setsockopt, sockopt::Linger};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;

use super::activity::{Activity, OpenRequest};
use super::transport::{Transport, replay};
use crate::http::Body;
use crate::telemetry::observation::Observation;

/// An HTTP/2 PING, which says nothing about the client taking its responses.
const PING_LEN: usize = 17;

const READ_AHEAD: usize = 4096;

pub(super) struct WatchedBody {
    pub(super) body: Body,
    pub(super) open_request: OpenRequest,
    pub(super) observation: Observation,
}

impl WatchedBody {
    pub(super) fn poll_chunk(&mut self, cx: &mut Context) -> Poll<Option<io::Result<Bytes>>> {
        let chunk = self.body.poll_chunk(cx);
        self.open_request.set(chunk.is_pending());
        if let Poll::Ready(Some(Ok(chunk))) = &chunk {
            self.observation.count_sent(chunk.len());
        }
        chunk
    }

    pub(super) fn has_ended(&self) -> bool {
        self.body.known_len() == Some(0)
    }
}

impl hyper::body::Body for WatchedBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.poll_chunk(cx).map_ok(Frame::data)
    }

    fn is_end_stream(&self) -> bool {
        self.has_ended()
    }

    fn size_hint(&self) -> SizeHint {
        self.body
            .known_len()
            .map_or_else(SizeHint::default, SizeHint::with_exact)
    }
}

pub(super) struct WatchedIo<Io> {
    io: Io,
    /// Read already, while no library was there to take it.
    unread: Bytes,
    activity: Activity,
    resets_on_close: bool,
    is_flushing: bool,
}

impl<Io: Transport> WatchedIo<Io> {
    pub(super) fn new(io: Io, activity: Activity) -> Self {
        Self {
            io,
            unread: Bytes::new(),
            activity,
            resets_on_close: false,
            is_flushing: false,
        }
    }

    pub(super) fn unread(&self) -> &[u8] {
        &self.unread
    }

    /// Adds to `unread`, and holds no buffer while it waits. False at the end of the input.
    pub(super) fn poll_read_ahead(&mut self, cx: &mut Context) -> Poll<io::Result<bool>> {
        let mut buffer = [MaybeUninit::uninit(); READ_AHEAD];
        let mut buffer = ReadBuf::uninit(&mut buffer);
        ready!(Pin::new(&mut self.io).poll_read(cx, &mut buffer))?;
        self.unread = [&self.unread, buffer.filled()].concat().into();
        Poll::Ready(Ok(!buffer.filled().is_empty()))
    }

    /// Copies the bytes, so that the buffer around them can be freed.
    pub(super) fn put_back(&mut self, bytes: &[u8]) {
        self.unread = [bytes, &self.unread].concat().into();
    }

    pub(super) fn into_transport(self) -> (Io, Bytes) {
        (self.io, self.unread)
    }

    /// TLS takes a write at once, and may need much longer to pass it on.
    fn set_flushing(&mut self, is_flushing: bool) {
        if std::mem::replace(&mut self.is_flushing, is_flushing) != is_flushing {
            self.activity.state().flushing = is_flushing;
        }
    }

    /// A response that ends with its connection would look whole if cut short by a plain close.
    fn reset_on_close(&mut self, reset: bool) {
        if std::mem::replace(&mut self.resets_on_close, reset) != reset {
            let _ = setsockopt(
                &self.io.socket(),
                Linger,
                &libc::linger {
                    l_onoff: reset.into(),
                    l_linger: 0,
                },
            );
        }
    }

    fn note_write(&mut self, result: &Poll<io::Result<usize>>) {
        let mut state = self.activity.state();
        let was_blocked = std::mem::replace(&mut state.write_blocked, result.is_pending());
        if matches!(result, Poll::Ready(Ok(len)) if was_blocked || *len != PING_LEN) {
            state.last_progress = Instant::now();
            // A head that began behind a long response could not be read meanwhile.
            if was_blocked && state.head_since.is_some() {
                state.head_since = Some(state.last_progress);
            }
        }
        let reset = state.close_delimited;
        drop(state);
        self.reset_on_close(reset);
    }
}

impl<Io: Transport> AsyncRead for WatchedIo<Io> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let (this, before) = (self.get_mut(), buffer.filled().len());
        ready!(replay(&mut this.unread, &mut this.io, cx, buffer))?;
        let mut state = this.activity.state();
        let is_head = state.open_requests == 0 && !state.multiplexed && !state.upgraded;
        // On HTTP/2 such bytes may be any frame. There, a stalled head fails the next PING.
        if buffer.filled().len() > before && is_head {
            state.head_since.get_or_insert_with(Instant::now);
            state.request_line.mask(&mut buffer.filled_mut()[before..]);
        }
        Poll::Ready(Ok(()))
    }
}

impl<Io: Transport> AsyncWrite for WatchedIo<Io> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, data: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(data)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        data: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let result = self.io.poll_send(cx, data);
        self.note_write(&result);
        result
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        let result = Pin::new(&mut self.io).poll_flush(cx);
        self.set_flushing(result.is_pending());
        result
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        if self.activity.state().upgraded {
            return self.poll_flush(cx);
        }
        if self.activity.state().lingering_since.is_none() {
            self.set_flushing(true);
            ready!(Pin::new(&mut self.io).poll_shutdown(cx))?;
            self.reset_on_close(false);
            let mut state = self.activity.state();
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
