//! How one process wakes another: a flag in its record, and a datagram to end its sleep.
//!
//! The socket has a random abstract name, so processes of any generation can reach it without
//! having been handed a descriptor. A stray datagram only causes a look at the flag.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::atomic::Ordering::SeqCst;

use nix::sys::socket::{MsgFlags, UnixAddr, recv, sendto};

use super::heap::random;
use super::member::{BELL, RUNG};
use super::{Address, Heap, Member, Transaction};

const LOOK: u64 = 1;
const DATAGRAM_SENT: u64 = 2;

fn path(name: u64) -> String {
    format!("oxphp-{name:016x}")
}

/// If a datagram cannot be sent, the next patrol sends another.
#[cold]
pub(super) fn ring(names: &[u64]) {
    let Ok(socket) = UnixDatagram::unbound() else {
        return;
    };
    for address in (names.iter()).flat_map(|&name| UnixAddr::new_abstract(path(name).as_bytes())) {
        let _ = sendto(socket.as_raw_fd(), &[0], &address, MsgFlags::MSG_DONTWAIT);
    }
}

pub struct Doorbell {
    socket: UnixDatagram,
    member: Member,
}

impl Doorbell {
    /// Replaces any that the member had.
    pub fn install(heap: &Heap, member: Member) -> io::Result<Self> {
        let name = random() | 1;
        let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(path(name))?)?;
        socket.set_nonblocking(true)?;
        heap.put(member.at + BELL, name);
        heap.word(member.at + RUNG).fetch_and(LOOK, SeqCst);
        Ok(Self { socket, member })
    }

    /// Returns whether any of the member's holds may have been flagged since the last call.
    #[inline]
    pub fn answer(&self, heap: &Heap) -> bool {
        let rung = self.member.at + RUNG;
        if heap.get(rung) == 0 {
            return false;
        }
        // Draining comes first, so that it cannot swallow the datagram of a later ring.
        if heap.get(rung) & DATAGRAM_SENT != 0 {
            self.drain();
        }
        heap.word(rung).swap(0, SeqCst) != 0
    }

    pub fn drain(&self) {
        while recv(self.socket.as_raw_fd(), &mut [0], MsgFlags::MSG_DONTWAIT).is_ok() {}
    }
}

impl AsFd for Doorbell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Transaction<'_> {
    /// A member that rings for itself must `answer` before it sleeps.
    pub(super) fn ring(&mut self, member: Address) {
        let flags = match member == self.member.at {
            true => LOOK,
            false => LOOK | DATAGRAM_SENT,
        };
        let before = self.word(member + RUNG).fetch_or(flags, SeqCst);
        if flags & !before & DATAGRAM_SENT != 0 {
            self.ring_again(member);
        }
    }

    pub(super) fn ring_again(&mut self, member: Address) {
        if let name @ 1.. = self.get(member + BELL) {
            self.bells.push(name);
        }
    }
}
