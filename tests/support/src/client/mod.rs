//! Real HTTP clients: curl, nghttp, openssl and bare TCP connections.

mod connection;
mod curl;
mod frames;
mod quic;
mod response;
mod websocket;

use std::net::SocketAddr;
use std::process::{Command, Stdio};

pub use connection::Connection;
pub use curl::{CookieJar, PendingResponse, Request};
pub use frames::{Frame, FrameConnection};
pub use quic::{QuicConnection, QuicStream, within_patience};
pub use response::Response;
pub use websocket::{Received, UPGRADE_HEADERS, WebSocket, client_frame, client_header};

use crate::wait::PATIENCE;
use crate::{program, run};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Http1,
    /// By prior knowledge on a plain port, by ALPN over TLS.
    Http2,
    /// Always over TLS.
    Http3,
}

impl Protocol {
    pub const ALL: [Self; 3] = [Self::Http1, Self::Http2, Self::Http3];
    /// For tests that kill a client, of which QUIC tells the server nothing.
    pub const OVER_TCP: [Self; 2] = [Self::Http1, Self::Http2];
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

/// Shakes hands with `openssl s_client` and returns all that it printed, also on failure.
#[track_caller]
pub fn s_client(server: &impl Endpoint, options: &[&str]) -> String {
    const TIMED_OUT: i32 = 124;
    let output = Command::new(program("timeout"))
        .arg(PATIENCE.as_secs().to_string())
        .arg(program("openssl"))
        .args(["s_client", "-connect", &server.addr().to_string()])
        .args(options)
        .stdin(Stdio::null())
        .output()
        .unwrap();
    assert_ne!(output.status.code(), Some(TIMED_OUT), "openssl hung");
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
}
