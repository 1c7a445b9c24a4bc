//! A private Redis and a private memcached. Each ends with the thread that started it.

use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use super::{Services, free_addr};
use crate::{program, run};

pub struct Redis {
    _services: Services,
    pub addr: SocketAddr,
}

impl Redis {
    #[track_caller]
    pub fn start() -> Self {
        let options = ["--bind", "127.0.0.1", "--save", "", "--port"];
        let (_services, addr) = start("redis-server", &options);
        Self { _services, addr }
    }

    /// Runs one command and returns its reply, an element a line.
    #[track_caller]
    pub fn command(&self, words: &[&str]) -> String {
        run(Command::new(program("redis-cli"))
            .args(["-h", "127.0.0.1", "-p", &self.addr.port().to_string()])
            .args(words))
    }
}

pub struct Memcached {
    _services: Services,
    pub addr: SocketAddr,
}

impl Memcached {
    #[track_caller]
    pub fn start() -> Self {
        let (_services, addr) = start("memcached", &["-l", "127.0.0.1", "-t", "1", "-p"]);
        Self { _services, addr }
    }
}

/// The port follows the last option.
#[track_caller]
fn start(name: &str, options: &[&str]) -> (Services, SocketAddr) {
    let (mut services, addr) = (Services::new(), free_addr());
    let mut server = services.unprivileged(&program(name));
    server.args(options).arg(addr.port().to_string());
    services.start(&mut server, || TcpStream::connect(addr).is_ok());
    (services, addr)
}
