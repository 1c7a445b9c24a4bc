//! The kinds of stream that carry a connection.

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::server::TlsStream;

const SMALL_WRITE: usize = 4096;

pub(super) trait Transport: AsyncRead + AsyncWrite + Unpin + Send + 'static {
    fn socket(&self) -> BorrowedFd<'_>;

    fn poll_send(&mut self, cx: &mut Context, data: &[IoSlice]) -> Poll<io::Result<usize>> {
        Pin::new(self).poll_write_vectored(cx, data)
    }
}

impl Transport for TcpStream {
    fn socket(&self) -> BorrowedFd<'_> {
        self.as_fd()
    }

    /// `send` and `sendmsg` skip the file layer that `writev` goes through. `send` is so much
    /// simpler that it is worth a short copy.
    fn poll_send(&mut self, cx: &mut Context, data: &[IoSlice]) -> Poll<io::Result<usize>> {
        match data {
            [whole] => Pin::new(self).poll_write(cx, whole),
            [head, body] if head.len() + body.len() <= SMALL_WRITE => {
                Pin::new(self).poll_write(cx, &[&**head, &**body].concat())
            }
            _ => loop {
                ready!(self.poll_write_ready(cx))?;
                let send = || SockRef::from(&*self).send_vectored(data);
                match self.try_io(Interest::WRITABLE, send) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    result => return Poll::Ready(result),
                }
            },
        }
    }
}

impl Transport for UnixStream {
    fn socket(&self) -> BorrowedFd<'_> {
        self.as_fd()
    }
}

impl Transport for TlsStream<TcpStream> {
    fn socket(&self) -> BorrowedFd<'_> {
        self.get_ref().0.as_fd()
    }
}

/// Reads what has been read already, and after that from `io`.
pub(super) fn replay(
    unread: &mut Bytes,
    io: &mut impl Transport,
    cx: &mut Context,
    buffer: &mut ReadBuf,
) -> Poll<io::Result<()>> {
    if unread.is_empty() {
        return Pin::new(io).poll_read(cx, buffer);
    }
    let len = unread.len().min(buffer.remaining());
    // Taking all of it leaves `unread` without its allocation.
    buffer.put_slice(&match len == unread.len() {
        true => std::mem::take(unread),
        false => unread.split_to(len),
    });
    Poll::Ready(Ok(()))
}
