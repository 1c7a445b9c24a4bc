//! Who is asking, and for which host.

use std::borrow::Cow;
use std::net::SocketAddr;

use http::HeaderMap;
use http::header::HOST;

use super::validate::split_host;

/// The other end of a connection. The addresses are formatted once, for all its requests.
pub struct Peer {
    pub address: SocketAddr,
    pub ip: String,
    pub local_ip: String,
    pub secure: bool,
}

impl Peer {
    pub fn new(mut address: SocketAddr, local: SocketAddr, secure: bool) -> Self {
        // A listener on [::] shows IPv4 peers as ::ffff:a.b.c.d.
        address.set_ip(address.ip().to_canonical());
        Self {
            address,
            ip: address.ip().to_string(),
            local_ip: local.ip().to_canonical().to_string(),
            secure,
        }
    }
}

pub struct Client<'a> {
    pub ip_text: Cow<'a, str>,
    pub port: u16,
    pub secure: bool,
    pub server_name: &'a str,
    pub server_port: u16,
}

impl<'a> Client<'a> {
    pub(super) fn new(peer: &'a Peer, headers: &'a HeaderMap) -> Self {
        let host = headers
            .get(HOST)
            .and_then(|host| split_host(host.to_str().ok()?));
        let (server_name, port) = host.unwrap_or(("localhost", None));
        Self {
            ip_text: peer.ip.as_str().into(),
            port: peer.address.port(),
            secure: peer.secure,
            server_name,
            server_port: port.unwrap_or(if peer.secure { 443 } else { 80 }),
        }
    }
}
