//! Listening sockets.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::{TcpListener, TcpStream};

use crate::config::Address;
use crate::launcher::Launcher;

pub fn bind(variable: &str, address: SocketAddr) -> Result<TcpListener> {
    let socket = Launcher::default().bind(&Address::Tcp(address), false);
    let listen = || TcpListener::from_std(socket?.into());
    listen().with_context(|| {
        format!("Cannot listen on {variable}={address}; choose a free port that this user may bind")
    })
}

/// Safe to cancel.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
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

/// Closes the listener, and returns the connections in its backlog, which that would have reset.
pub fn close(listener: TcpListener) -> Vec<(TcpStream, SocketAddr)> {
    let Ok(listener) = listener.into_std() else {
        return Vec::new();
    };
    let next = || {
        let (stream, address) = listener.accept()?;
        stream.set_nonblocking(true)?;
        io::Result::Ok((TcpStream::from_std(stream)?, address))
    };
    std::iter::from_fn(|| next().ok()).take(4096).collect()
}
