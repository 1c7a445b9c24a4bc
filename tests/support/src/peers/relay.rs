//! Makes any other peer slow, and puts one that has only a unix socket on a port.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread;

use super::hold::{Acceptor, Hold};

/// Passes connections on to a target. Whatever the target sends goes through `hold`.
pub struct Relay {
    acceptor: Acceptor,
    pub hold: Hold,
}

impl Relay {
    pub fn to_port(target: SocketAddr) -> Self {
        Self::start(move || TcpStream::connect(target))
    }

    pub fn to_socket(target: &Path) -> Self {
        let target = target.to_owned();
        // Reading, writing and shutting down are the same for every stream socket.
        Self::start(move || Ok(OwnedFd::from(UnixStream::connect(&target)?).into()))
    }

    pub fn addr(&self) -> SocketAddr {
        self.acceptor.addr
    }

    fn start(connect: impl Fn() -> io::Result<TcpStream> + Clone + Send + 'static) -> Self {
        let hold = Hold::default();
        let replies = hold.clone();
        let acceptor = Acceptor::start(move |client| {
            let Ok(target) = connect() else { return };
            thread::scope(|scope| {
                scope.spawn(|| copy(&client, &target, &Hold::default()));
                copy(&target, &client, &replies);
            });
        });
        Self { acceptor, hold }
    }
}

fn copy(mut from: &TcpStream, mut to: &TcpStream, hold: &Hold) {
    let mut buffer = vec![0; 64 * 1024];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        hold.pass();
        if to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Write);
}
