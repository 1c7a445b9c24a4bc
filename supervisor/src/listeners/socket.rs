//! A listening socket of either kind, and the connections that it gives.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use nix::sys::socket::{AddressFamily, SockaddrLike, SockaddrStorage, getsockname};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};

pub enum Socket {
    Tcp(TcpListener),
    Unix(UnixListener),
}

pub enum Accepted {
    Tcp(TcpStream, SocketAddr),
    Unix(UnixStream),
}

impl Socket {
    /// The descriptor must be listening already.
    pub fn new(descriptor: OwnedFd) -> io::Result<Self> {
        let family = getsockname::<SockaddrStorage>(descriptor.as_raw_fd())?.family();
        if family == Some(AddressFamily::Unix) {
            let listener = std::os::unix::net::UnixListener::from(descriptor);
            listener.set_nonblocking(true)?;
            return UnixListener::from_std(listener).map(Self::Unix);
        }
        let listener = std::net::TcpListener::from(descriptor);
        listener.set_nonblocking(true)?;
        TcpListener::from_std(listener).map(Self::Tcp)
    }

    /// `None` for a Unix socket.
    pub fn address(&self) -> Option<SocketAddr> {
        match self {
            Self::Tcp(listener) => listener.local_addr().ok(),
            Self::Unix(_) => None,
        }
    }

    /// Safe to cancel.
    pub async fn accept(&self) -> Accepted {
        match self {
            Self::Tcp(listener) => {
                let (stream, address) = keep_trying(|| listener.accept()).await;
                Accepted::Tcp(stream, address)
            }
            Self::Unix(listener) => Accepted::Unix(keep_trying(|| listener.accept()).await.0),
        }
    }

    /// Closes it, and returns the connections in its backlog, which that would have reset.
    pub fn close(self) -> Vec<Accepted> {
        let backlog = |next: &dyn Fn() -> io::Result<Accepted>| {
            std::iter::from_fn(|| next().ok()).take(4096).collect()
        };
        let taken = match self {
            Self::Tcp(listener) => listener.into_std().map(|listener| {
                backlog(&|| {
                    let (stream, address) = listener.accept()?;
                    stream.set_nonblocking(true)?;
                    Ok(Accepted::Tcp(TcpStream::from_std(stream)?, address))
                })
            }),
            Self::Unix(listener) => listener.into_std().map(|listener| {
                backlog(&|| {
                    let (stream, _) = listener.accept()?;
                    stream.set_nonblocking(true)?;
                    UnixStream::from_std(stream).map(Accepted::Unix)
                })
            }),
        };
        taken.unwrap_or_default()
    }
}

/// Accepts one connection. Safe to cancel.
pub async fn keep_trying<T, F: Future<Output = io::Result<T>>>(accept: impl Fn() -> F) -> T {
    loop {
        match accept().await {
            Ok(accepted) => return accepted,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                // Most likely out of descriptors, which only time can cure.
                tracing::error!(%error, "Cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}
