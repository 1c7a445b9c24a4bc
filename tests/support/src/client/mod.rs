//! Real HTTP clients: curl, nghttp and a bare TCP connection.

mod connection;
mod curl;
mod response;

use std::net::SocketAddr;
use std::process::Command;

pub use connection::Connection;
pub use curl::{CookieJar, PendingResponse, Request};
pub use response::Response;

use crate::wait::PATIENCE;
use crate::{program, run};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Http1,
    /// By prior knowledge on a plain port, by ALPN over TLS.
    Http2,
}

impl Protocol {
    pub const ALL: [Self; 2] = [Self::Http1, Self::Http2];
}

/// A server that takes requests: ours or a peer.
pub trait Endpoint {
    /// Scheme, address and port, as in `http://127.0.0.1:4000`.
    fn origin(&self) -> &str;

    /// The protocol that [`Self::request`] starts out with.
    fn protocol(&self) -> Protocol;

    fn addr(&self) -> SocketAddr {
        let (_scheme, addr) = self.origin().split_once("://").unwrap();
        addr.parse().unwrap()
    }

    fn url(&self, target: &str) -> String {
        format!("{}{target}", self.origin())
    }

    /// A request for `target`, which is sent exactly as written.
    fn request(&self, target: &str) -> Request {
        Request::new(self.url(target)).protocol(self.protocol())
    }

    #[track_caller]
    fn get(&self, target: &str) -> Response {
        self.request(target).send()
    }

    #[track_caller]
    fn connect(&self) -> Connection {
        Connection::open(self.addr())
    }
}

/// Fetches all `targets` on one HTTP/2 connection and returns what nghttp printed: the bodies,
/// and with `--verbose` among the `options` every frame.
#[track_caller]
pub fn nghttp(server: &impl Endpoint, options: &[&str], targets: &[&str]) -> String {
    run(Command::new(program("nghttp"))
        .arg(format!("--timeout={}", PATIENCE.as_secs()))
        .args(options)
        .args(targets.iter().map(|target| server.url(target))))
}
