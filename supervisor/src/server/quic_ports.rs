//! The UDP socket beside each TLS one, for HTTP/3.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use socket2::{SockRef, Type};

use super::systemd::Activated;
use crate::config::{Address, Listen};
use crate::launcher::Launcher;
use crate::listeners::QuicSocket;

pub(super) struct QuicPorts {
    activated: Vec<UdpSocket>,
    /// Also those that a reload has removed, which keep their port while they have connections.
    open: Mutex<Vec<Weak<QuicSocket>>>,
}

impl QuicPorts {
    /// Takes the datagram sockets out of those that systemd has passed.
    pub(super) fn new(activated: &mut Vec<Activated>) -> Self {
        let is_udp =
            |it: &mut Activated| SockRef::from(&it.socket).r#type().ok() == Some(Type::DGRAM);
        let datagrams = activated.extract_if(.., is_udp);
        Self {
            activated: datagrams.map(|it| it.socket.into()).collect(),
            open: Mutex::default(),
        }
    }

    /// `address` is what one of the TCP sockets of `listen` really has.
    pub(super) fn beside(
        &self,
        address: SocketAddr,
        listen: &Listen,
        launcher: &Launcher,
    ) -> io::Result<Arc<QuicSocket>> {
        let mut open = self.open.lock();
        open.retain(|it| it.strong_count() > 0);
        if let Some(kept) = (open.iter().filter_map(Weak::upgrade)).find(|it| it.address == address)
        {
            return Ok(kept);
        }
        let passed = (self.activated.iter()).find(|it| it.local_addr().ok() == Some(address));
        let socket = match passed {
            Some(passed) => passed.try_clone()?,
            None if listen.address == Address::Tcp(address) => {
                launcher.bind_udp(address, listen.is_ipv6_only)?.into()
            }
            // The kernel or systemd has chosen the port, so it is none of the launcher's.
            None => (Launcher::default().bind_udp(address, listen.is_ipv6_only)?).into(),
        };
        let socket = QuicSocket::new(socket)?;
        open.push(Arc::downgrade(&socket));
        Ok(socket)
    }
}
