//! A connection that has left HTTP/1 after a 101 response.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::permits::Permit;
use super::transport::{Transport, replay};
use super::watched::WatchedIo;
use crate::http::{Successor, Upgraded};

/// All that is left to do is to call it with the connection's permit.
pub(super) type Handover = Box<dyn FnOnce(Permit) + Send>;

pub(super) fn handover(successor: Successor, io: WatchedIo<impl Transport>) -> Handover {
    let (io, unread) = io.into_transport();
    Box::new(move |permit| {
        permit.activity.forget_task();
        successor(Box::new(UpgradedIo {
            io,
            unread,
            _permit: permit,
        }));
    })
}

struct UpgradedIo<Io> {
    io: Io,
    /// What came behind the request's head.
    unread: Bytes,
    _permit: Permit,
}

impl<Io: Transport> Upgraded for UpgradedIo<Io> {}

impl<Io: Transport> AsyncRead for UpgradedIo<Io> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        replay(&mut this.unread, &mut this.io, cx, buffer)
    }
}

impl<Io: Transport> AsyncWrite for UpgradedIo<Io> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, data: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.get_mut().io).poll_write(cx, data)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        data: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.io.poll_send(cx, data)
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
