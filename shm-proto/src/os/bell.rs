use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::eventfd::{EfdFlags, EventFd};

/// Wakes another process. The listener is edge-triggered, so the counter is never read.
pub struct Bell(OwnedFd);

impl Bell {
    pub fn new() -> io::Result<Self> {
        let flags = EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK;
        Ok(Self(EventFd::from_flags(flags)?.into()))
    }

    pub(crate) fn open(fd: OwnedFd) -> Self {
        Self(fd)
    }

    pub(crate) fn share(&self) -> io::Result<OwnedFd> {
        self.0.try_clone()
    }

    pub fn ring(&self) {
        // This fails only after 2^64 rings.
        let _ = nix::unistd::write(&self.0, &1u64.to_ne_bytes());
    }
}

impl AsRawFd for Bell {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

pub(crate) struct Listener {
    epoll: Epoll,
    bell: OwnedFd,
}

impl Listener {
    pub(crate) fn open(bell: OwnedFd) -> io::Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let edges = EpollFlags::EPOLLIN | EpollFlags::EPOLLET;
        epoll.add(&bell, EpollEvent::new(edges, 0))?;
        Ok(Self { epoll, bell })
    }

    pub(crate) fn bell(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }

    /// Returns once the bell has rung since the last call, or a signal has arrived.
    pub(crate) fn wait(&self) {
        match (self.epoll).wait(&mut [EpollEvent::empty()], EpollTimeout::NONE) {
            Ok(_) | Err(nix::Error::EINTR) => {}
            Err(error) => panic!("cannot wait for the supervisor: {error}"),
        }
    }
}
