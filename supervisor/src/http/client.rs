//! Who is asking, and for which host.

use std::borrow::Cow;
use std::net::SocketAddr;

use http::HeaderMap;
use http::header::HOST;

use super::proxies::Forwarding;
use super::validate::split_host;

/// The other end of a connection. The addresses are formatted once, for all its requests.
pub struct Peer {
    pub address: SocketAddr,
    pub ip: String,
    pub local_ip: String,
    pub secure: bool,
    /// The connection is beyond `MAX_CONNECTIONS`, and only kept to say so.
    pub surplus: bool,
}

impl Peer {
    pub fn new(mut address: SocketAddr, local: SocketAddr, secure: bool, surplus: bool) -> Self {
        // A listener on [::] shows IPv4 peers as ::ffff:a.b.c.d.
        address.set_ip(address.ip().to_canonical());
        Self {
            address,
            ip: address.ip().to_string(),
            local_ip: local.ip().to_canonical().to_string(),
            secure,
            surplus,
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
    pub(super) fn new(peer: &'a Peer, headers: &'a HeaderMap, forwarding: &'a Forwarding) -> Self {
        let host = headers
            .get(HOST)
            .and_then(|host| split_host(host.to_str().ok()?));
        let (name, port) = host.unwrap_or(("localhost", None));
        let (server_name, port) = match forwarding.host.as_deref().and_then(split_host) {
            Some(forwarded) => forwarded,
            // With the scheme changed on the way, the port in `Host` is not the public one.
            None => (name, port.filter(|_| forwarding.secure.is_none())),
        };
        let secure = forwarding.secure.unwrap_or(peer.secure);
        Self {
            ip_text: (forwarding.client).map_or(peer.ip.as_str().into(), |client| {
                client.ip().to_string().into()
            }),
            port: forwarding.client.unwrap_or(peer.address).port(),
            secure,
            server_name,
            server_port: forwarding
                .port
                .or(port)
                .unwrap_or(if secure { 443 } else { 80 }),
        }
    }
}
