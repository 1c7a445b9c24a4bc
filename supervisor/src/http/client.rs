//! Who is asking, and for which host.

use std::borrow::Cow;
use std::net::{Ipv6Addr, SocketAddr};

use http::HeaderMap;
use http::header::HOST;

/// The other end of a connection. The addresses are formatted once, for all its requests.
#[derive(Clone)]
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

/// What the proxies say about a request.
#[derive(Debug, Default)]
pub struct Forwarding {
    /// The peer is a trusted proxy, whether or not it says anything.
    pub is_proxied: bool,
    pub client: Option<SocketAddr>,
    pub secure: Option<bool>,
    pub host: Option<String>,
    pub port: Option<u16>,
}

pub struct Client<'a> {
    pub ip_text: Cow<'a, str>,
    pub port: u16,
    pub secure: bool,
    pub server_name: &'a str,
    pub server_port: u16,
}

impl<'a> Client<'a> {
    pub fn new(peer: &'a Peer, headers: &'a HeaderMap, forwarding: &'a Forwarding) -> Self {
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

    pub fn scheme(&self) -> &'static str {
        if self.secure { "https" } else { "http" }
    }
}

/// Splits a valid RFC 3986 host from its port.
pub fn split_host(text: &str) -> Option<(&str, Option<u16>)> {
    let name_len = match text.strip_prefix('[') {
        Some(literal) => {
            let (address, _) = literal.split_once(']')?;
            address.parse::<Ipv6Addr>().ok()?;
            address.len() + 2
        }
        None => {
            let len = text
                .bytes()
                .position(|byte| byte == b':')
                .unwrap_or(text.len());
            is_registered_name(&text.as_bytes()[..len]).then_some(len)?
        }
    };
    let (name, port) = text.split_at(name_len);
    match port.as_bytes() {
        [] | [b':'] => Some((name, None)),
        [b':', b'0'..=b'9', ..] => Some((name, Some(port[1..].parse().ok()?))),
        _ => None,
    }
}

fn is_registered_name(name: &[u8]) -> bool {
    let escapes = |at: usize| {
        name.get(at + 1..at + 3)
            .is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit))
    };
    !name.is_empty()
        && name.iter().enumerate().all(|(at, byte)| match byte {
            b'%' => escapes(at),
            b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-' | b'A'..=b'Z' => true,
            _ => b"_~!$&'()*+,;=".contains(byte),
        })
}
