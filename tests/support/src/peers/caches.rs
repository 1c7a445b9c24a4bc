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
        Self::start_at(free_addr(), &[])
    }

    #[track_caller]
    pub fn start_at(addr: SocketAddr, options: &[&str]) -> Self {
        let usual = ["--bind", "127.0.0.1", "--save", "", "--port"];
        let _services = start("redis-server", &[options, &usual].concat(), addr);
        Self { _services, addr }
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.addr)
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
        let addr = free_addr();
        let _services = start("memcached", &["-l", "127.0.0.1", "-t", "1", "-p"], addr);
        Self { _services, addr }
    }
}

/// The port follows the last option.
#[track_caller]
fn start(name: &str, options: &[&str], addr: SocketAddr) -> Services {
    let mut services = Services::new();
    let mut server = services.unprivileged(&program(name));
    server.args(options).arg(addr.port().to_string());
    services.start(&mut server, || TcpStream::connect(addr).is_ok());
    services
}
