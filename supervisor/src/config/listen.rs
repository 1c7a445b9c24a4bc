//! Where the server listens.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use super::node::{Line, Node};
use super::parse::{self, Parsed};
use super::{Report, Settings};

const DEFAULT_TLS_PORT: u16 = 443;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
    /// The sockets that systemd passes with this `FileDescriptorName`.
    Systemd(String),
}

impl Address {
    pub(super) fn read(node: &Node) -> Parsed<Self> {
        node.parse(|text| match text.split_once(':') {
            Some(("unix", path)) if !path.is_empty() => Ok(Self::Unix(node.line.resolve(path))),
            Some(("systemd", name)) if !name.is_empty() => Ok(Self::Systemd(name.into())),
            _ => (parse::socket_address(text).map(Self::Tcp))
                .map_err(|expected| expected + ", unix:PATH or systemd:NAME"),
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
            Self::Systemd(name) => write!(f, "systemd:{name}"),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Listen {
    pub address: Address,
    pub is_tls: bool,
    /// Another listener has the same port on IPv4, which `[::]` would otherwise take too.
    pub is_ipv6_only: bool,
    /// The setting that it comes from.
    pub variable: &'static str,
    pub line: Line,
}

/// The plain ones come first.
pub(super) fn resolve(settings: &Settings, report: &mut Report) -> Vec<Listen> {
    let (listener, has_acme) = (
        &settings.listener,
        settings.server.acme.acme_email.is_some(),
    );
    let has_certificate = (settings.sites.iter()).any(|it| it.certificate.tls_cert.is_some());
    if listener.tls.http3 && !has_certificate && !has_acme {
        report.warn("HTTP3 has no effect without a certificate");
    }
    let listen = |variable: &'static str, is_tls| {
        let line = (settings.server.written).line_of(&variable.to_ascii_lowercase());
        move |address| Listen {
            address,
            is_tls,
            is_ipv6_only: false,
            variable,
            line: line.clone(),
        }
    };
    let only = |is_tls| {
        vec![listen("LISTEN_ADDR", is_tls)(Address::Tcp(
            listener.listen_addr,
        ))]
    };
    let mut all = match listener.listen.clone() {
        Some(plain) => plain.into_iter().map(listen("listen", false)).collect(),
        None if listener.listen_tls.is_some() || settings.lists_sites || has_acme => only(false),
        None => return only(has_certificate),
    };
    let default = Address::Tcp((Ipv4Addr::UNSPECIFIED, DEFAULT_TLS_PORT).into());
    let has_tls = has_certificate || has_acme;
    let secure =
        (listener.listen_tls.clone()).unwrap_or(Vec::from_iter(has_tls.then_some(default)));
    if !secure.is_empty() && !has_tls {
        let problem = "LISTEN_TLS needs a certificate: set tls_cert and tls_key, or acme_email";
        report.errors.push(settings.server.written.explain(problem));
    }
    all.extend(secure.into_iter().map(listen("LISTEN_TLS", true)));

    for (at, Listen { address, line, .. }) in all.iter().enumerate() {
        let is_any_port = matches!(address, Address::Tcp(it) if it.port() == 0);
        if !is_any_port && all[..at].iter().any(|it| it.address == *address) {
            let problem = format!("the address {address} is named twice");
            report.errors.push(line.say(problem));
        }
    }
    if let Some(unix) = (all.iter()).find(|it| it.is_tls && matches!(it.address, Address::Unix(_)))
    {
        let problem = format!("{} cannot speak TLS; move it to listen", unix.address);
        report.errors.push(unix.line.say(problem));
    }
    let port = |it: &Listen, is_ipv4| match it.address {
        Address::Tcp(address) if address.is_ipv4() == is_ipv4 => Some(address.port()),
        _ => None,
    };
    let ipv4_ports: Vec<_> = all.iter().filter_map(|it| port(it, true)).collect();
    for listen in &mut all {
        listen.is_ipv6_only = port(listen, false).is_some_and(|port| ipv4_ports.contains(&port));
    }
    if all.is_empty() {
        (report.errors).push(
            settings
                .server
                .written
                .line_of("listen")
                .say("the server needs an address to listen on"),
        );
    }
    all
}
