//! The servers we compare with, the services that scripts talk to, and Prometheus. Those from
//! Debian's packages run on private configuration and touch nothing outside a temporary directory.

mod apache;
mod caches;
mod caddy;
mod collector;
mod dns;
mod hold;
mod mariadb;
mod nginx_fpm;
mod pebble;
mod php_server;
mod postgres;
mod prometheus;
mod relay;
mod service;
mod slow_http;
mod unit;
mod varnish;

use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::process::Command;
use std::sync::LazyLock;

pub use caches::{Memcached, Redis};
pub use collector::{Collector, Mishap, Otlp, Span, Trace};
pub use dns::Dns;
pub use hold::Hold;
pub use mariadb::MariaDb;
pub use pebble::{Front, Pebble};
pub use postgres::Postgres;
pub use prometheus::Prometheus;
pub use relay::Relay;
use service::Services;
pub use slow_http::SlowHttp;

use crate::{Certificate, Endpoint, Process, Protocol, Site, program, run};

/// `8.2`, for instance: the PHP that `oxphp-worker` is built against.
static PHP_VERSION: LazyLock<String> = LazyLock::new(|| {
    let version = run(Command::new(program("php-config")).arg("--version"));
    version.split('.').take(2).collect::<Vec<_>>().join(".")
});

/// Apache honours only `php_workers`.
#[derive(Clone, Debug)]
pub struct PeerOptions {
    pub php_workers: usize,
    pub nginx_workers: usize,
    pub protocol: Protocol,
    pub tls: Option<Certificate>,
    pub gzip_level: Option<u8>,
    /// nginx keeps the pages of visitors without cookies.
    pub caches_pages: bool,
    /// Each a `name=value` that PHP-FPM takes over the site's php.ini.
    pub php_settings: Vec<String>,
}

impl Default for PeerOptions {
    fn default() -> Self {
        Self {
            php_workers: 2,
            nginx_workers: 1,
            protocol: Protocol::Http1,
            tls: None,
            gzip_level: None,
            caches_pages: false,
            php_settings: Vec::new(),
        }
    }
}

/// Another web server on a site, with the php.ini and extensions that ours loads.
/// It ends with the thread that started it.
pub struct Peer {
    services: Services,
    origin: String,
    protocol: Protocol,
    _site: Site,
}

impl Peer {
    /// Starts a server that speaks plain HTTP/1.1 on `addr`.
    #[track_caller]
    fn start_plain(
        mut services: Services,
        server: &mut Command,
        addr: SocketAddr,
        site: &Site,
    ) -> Self {
        services.start(server, || TcpStream::connect(addr).is_ok());
        Self {
            services,
            origin: format!("http://{addr}"),
            protocol: Protocol::Http1,
            _site: site.clone(),
        }
    }

    /// Its master processes; see [`Process::tree`] for the rest.
    pub fn masters(&self) -> Vec<Process> {
        self.services.processes()
    }
}

impl Endpoint for Peer {
    fn origin(&self) -> &str {
        &self.origin
    }

    fn protocol(&self) -> Protocol {
        self.protocol
    }
}

/// The variables that point another SAPI at the configuration of the embedded one.
fn php_environment(site: &Site) -> [(&'static str, String); 2] {
    let embed = format!("/etc/php/{}/embed", *PHP_VERSION);
    let scanned = format!("{embed}/conf.d:{}", site.ini_dir().display());
    [("PHPRC", embed), ("PHP_INI_SCAN_DIR", scanned)]
}

/// A loopback port for a program that cannot pick one itself, and that sets `SO_REUSEADDR`.
///
/// It is left in `TIME_WAIT`, so for a minute the kernel gives it to no one who asks for port 0.
pub fn free_addr() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let addr = listener.local_addr().unwrap();
    let client = TcpStream::connect(addr).unwrap();
    let (accepted, _) = listener.accept().unwrap();
    // Closing is not enough while another test's child, not yet past its exec, has copies.
    for socket in [OwnedFd::from(listener).into(), accepted, client] {
        socket.shutdown(Shutdown::Both).unwrap();
    }
    addr
}
