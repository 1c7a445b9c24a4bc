//! The task socket, over which this process sends orders to the supervisor and gets outcomes.
//!
//! A message is read whole once it has begun, and nothing is read ahead. So all that is on its way
//! is in the kernel, where a snapshot restore does not touch it.

use std::cell::{OnceCell, RefCell};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, recv, send};
use php_sapi::extension::Result;
use shm_proto::tasks::{HEADER_LEN, Order, Prefix, Report};

use super::exceptions::ASYNC_EXCEPTION;

pub(super) struct TaskSocket {
    socket: UnixStream,
    owner: u32,
    /// Orders that need no answer, and leave with the next `flush`.
    unsent: RefCell<Vec<u8>>,
}

pub(super) struct Message {
    pub(super) kind: Report,
    pub(super) promise: u64,
    pub(super) body: Vec<u8>,
}

thread_local! {
    static SOCKET: OnceCell<&'static TaskSocket> = const { OnceCell::new() };
}

pub(super) fn open(socket: OwnedFd) {
    let socket = Box::leak(Box::new(TaskSocket {
        socket: socket.into(),
        owner: std::process::id(),
        unsent: RefCell::default(),
    }));
    SOCKET.with(|cell| _ = cell.set(socket));
}

/// `None` without a pool, and in a process that a script has forked.
pub(super) fn get() -> Option<&'static TaskSocket> {
    (SOCKET.with(|cell| cell.get().copied())).filter(|socket| socket.owner == std::process::id())
}

pub(super) fn require() -> Result<&'static TaskSocket> {
    get().ok_or_else(|| {
        ASYNC_EXCEPTION.throw(match SOCKET.with(|cell| cell.get().is_some()) {
            true => "Async tasks cannot be used in a forked process",
            false => "Async pool is disabled. Set ASYNC_WORKERS > 0 to enable.",
        })
    })
}

/// A closed socket must be an error, and not SIGPIPE.
impl Write for &TaskSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(send(self.fd(), bytes, MsgFlags::MSG_NOSIGNAL)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.write_all(&self.unsent.take())
    }
}

impl TaskSocket {
    pub(super) fn fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }

    pub(super) fn order(&self, kind: Order, promise: u64, body: &[u8]) {
        let mut unsent = self.unsent.borrow_mut();
        unsent.extend(Prefix::encode(kind, promise, body.len()));
        unsent.extend_from_slice(body);
    }

    /// If the socket has closed, the next `receive` says so.
    pub(super) fn send_orders(mut self: &Self) {
        let _ = self.flush();
    }

    /// `None` if no message has begun and `wait` is false.
    pub(super) fn receive(&self, wait: bool) -> io::Result<Option<Message>> {
        let mut header = [0; HEADER_LEN];
        let begun = match wait {
            true => 0,
            false => match recv(self.fd(), &mut header, MsgFlags::MSG_DONTWAIT) {
                Err(Errno::EAGAIN) => return Ok(None),
                begun => begun?,
            },
        };
        (&self.socket).read_exact(&mut header[begun..])?;
        let header = Prefix::decode(&header).map_err(io::Error::other)?;
        let mut body = vec![0; header.body_len];
        (&self.socket).read_exact(&mut body)?;
        Ok(Some(Message {
            kind: header.kind,
            promise: header.promise,
            body,
        }))
    }
}
