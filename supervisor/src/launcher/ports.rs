//! Opening a listening socket.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, SockaddrStorage};
use nix::sys::socket::{UnixAddr, setsockopt, sockopt};
use nix::sys::stat::{Mode, umask};

use crate::config::Address;
use crate::disk::links;

pub(super) fn bind(address: &Address, is_ipv6_only: bool) -> io::Result<OwnedFd> {
    let socket = match address {
        Address::Tcp(address) => bind_tcp(*address, is_ipv6_only)?,
        Address::Unix(path) => bind_unix(path)?,
        Address::Systemd(_) => return Err(io::Error::other("only systemd can open it")),
    };
    // The kernel makes this net.core.somaxconn.
    socket::listen(&socket, Backlog::MAXALLOWABLE)?;
    Ok(socket)
}

fn new(family: AddressFamily) -> nix::Result<OwnedFd> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    socket::socket(family, SockType::Stream, flags, None)
}

fn bind_tcp(address: SocketAddr, is_ipv6_only: bool) -> io::Result<OwnedFd> {
    let socket = new(match address {
        SocketAddr::V4(_) => AddressFamily::Inet,
        SocketAddr::V6(_) => AddressFamily::Inet6,
    })?;
    setsockopt(&socket, sockopt::ReuseAddr, &true)?;
    if is_ipv6_only && address.is_ipv6() {
        setsockopt(&socket, sockopt::Ipv6V6Only, &true)?;
    }
    socket::bind(socket.as_raw_fd(), &SockaddrStorage::from(address))?;
    Ok(socket)
}

/// Anyone may connect, as to a port, unless the directory keeps them out.
fn bind_unix(path: &Path) -> io::Result<OwnedFd> {
    let path = std::path::absolute(path)?;
    let (folder, name) =
        (path.parent().zip(path.file_name())).ok_or(io::ErrorKind::InvalidInput)?;
    let path = links::resolve(folder)?.join(name);
    let is_socket = (path.symlink_metadata()).is_ok_and(|it| it.file_type().is_socket());
    let is_refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
    if is_socket && UnixStream::connect(&path).is_err_and(is_refused) {
        std::fs::remove_file(&path)?;
    }
    let (socket, address) = (new(AddressFamily::Unix)?, UnixAddr::new(&path)?);
    // A chmod afterwards would follow a link that had taken the socket's place.
    let usual = umask(Mode::from_bits_truncate(0o111));
    let bound = socket::bind(socket.as_raw_fd(), &address);
    umask(usual);
    Ok(bound.map(|()| socket)?)
}
