//! `TRUSTED_PROXIES`.

use std::net::IpAddr;

use ipnet::IpNet;

use super::parse::{self, Parsed};

const PRIVATE: &str = "10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 127.0.0.0/8, 169.254.0.0/16, \
    ::1/128, fc00::/7, fe80::/10";

/// Cloudflare's published edge ranges.
const CLOUDFLARE: &str = "103.21.244.0/22, 103.22.200.0/22, 103.31.4.0/22, 104.16.0.0/13, \
    104.24.0.0/14, 108.162.192.0/18, 131.0.72.0/22, 141.101.64.0/18, 162.158.0.0/15, 172.64.0.0/13, \
    173.245.48.0/20, 188.114.96.0/20, 190.93.240.0/20, 197.234.240.0/22, 198.41.128.0/17, \
    2400:cb00::/32, 2405:8100::/32, 2405:b500::/32, 2606:4700::/32, 2803:f800::/32, 2a06:98c0::/29, \
    2c0f:f248::/32";

#[derive(Debug, Clone, Default)]
pub struct TrustedProxies {
    own: Vec<IpNet>,
    edges: Vec<IpNet>,
    /// The list has a word for "any peer", which is meant for the framework that reads it too.
    pub defers_to_application: bool,
}

impl TrustedProxies {
    pub fn parse(text: &str) -> Parsed<Self> {
        let mut proxies = Self::default();
        for item in parse::items(text) {
            match item.to_ascii_lowercase().as_str() {
                "*" | "**" | "remote_addr" => proxies.defers_to_application = true,
                "private" | "private_ranges" | "private_subnets" => {
                    proxies.own.extend(parse::networks(PRIVATE)?)
                }
                "cloudflare" => proxies.edges = parse::networks(CLOUDFLARE)?,
                _ => proxies.own.extend(
                    parse::networks(item).map_err(|problem| problem + ", private or cloudflare")?,
                ),
            }
        }
        Ok(proxies)
    }

    pub fn names_any(&self) -> bool {
        !self.own.is_empty() || !self.edges.is_empty()
    }

    pub fn is_edge(&self, ip: IpAddr) -> bool {
        self.edges.iter().any(|network| network.contains(&ip))
    }

    pub fn trusts(&self, ip: IpAddr) -> bool {
        self.own.iter().any(|network| network.contains(&ip)) || self.is_edge(ip)
    }
}
