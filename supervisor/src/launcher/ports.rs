//! Opening a listening socket.

use std::fs::{self, File, Permissions};
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, SockaddrStorage};
use nix::sys::socket::{UnixAddr, setsockopt, sockopt};
use nix::sys::stat::Mode;
use nix::unistd::{UnlinkatFlags, unlinkat};

use crate::config::Address;
use crate::disk::links;

pub(super) fn bind(address: &Address, is_ipv6_only: bool) -> io::Result<OwnedFd> {
    let socket = match address {
        Address::Tcp(address) => bind_port(*address, SockType::Stream, is_ipv6_only)?,
        Address::Unix(path) => bind_unix(path)?,
        Address::Systemd(_) => return Err(io::Error::other("only systemd can open it")),
    };
    // The kernel makes this net.core.somaxconn.
    socket::listen(&socket, Backlog::MAXALLOWABLE)?;
    Ok(socket)
}

pub(super) fn bind_udp(address: SocketAddr, is_ipv6_only: bool) -> io::Result<OwnedFd> {
    bind_port(address, SockType::Datagram, is_ipv6_only)
}

fn new(family: AddressFamily, kind: SockType) -> nix::Result<OwnedFd> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    socket::socket(family, kind, flags, None)
}

fn bind_port(address: SocketAddr, kind: SockType, is_ipv6_only: bool) -> io::Result<OwnedFd> {
    let family = match address {
        SocketAddr::V4(_) => AddressFamily::Inet,
        SocketAddr::V6(_) => AddressFamily::Inet6,
    };
    let socket = new(family, kind)?;
    // On a UDP socket, it would let any user bind the same port and take its packets.
    setsockopt(&socket, sockopt::ReuseAddr, &(kind == SockType::Stream))?;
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
    // The folder may be another user's, who could swap any part of the path for a link.
    let held = File::from(shm_proto::routed::open(&links::resolve(folder)?)?);
    let socket_file = || {
        let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let file = File::from(openat(&held, name, flags, Mode::empty())?);
        match file.metadata()?.file_type().is_socket() {
            true => Ok(file),
            false => Err(io::Error::other("it is not a socket")),
        }
    };
    let new_unix = || new(AddressFamily::Unix, SockType::Stream);
    if let Ok(old) = socket_file() {
        let (probe, address) = (new_unix()?, UnixAddr::new(&path_of(&old))?);
        if socket::connect(probe.as_raw_fd(), &address) == Err(Errno::ECONNREFUSED) {
            unlinkat(&held, name, UnlinkatFlags::NoRemoveDir)?;
        }
    }
    let socket = new_unix()?;
    // Its clients could not reach a path that is too long.
    UnixAddr::new(&path)?;
    let inside = UnixAddr::new(&path_of(&held).join(name))?;
    socket::bind(socket.as_raw_fd(), &inside)?;
    fs::set_permissions(path_of(&socket_file()?), Permissions::from_mode(0o666))?;
    Ok(socket)
}

fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
