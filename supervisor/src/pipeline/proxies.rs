//! Finds the real client behind the proxies that the operator trusts.

use std::net::{IpAddr, SocketAddr};

use http::{HeaderMap, HeaderValue};

use crate::config::{ProxyHeader, TrustedProxies, parse};
use crate::http::Forwarding;

impl TrustedProxies {
    /// Also removes from `headers` what the client has put into the lists of addresses, so that an
    /// application which trusts any proxy comes to the same client.
    pub(super) fn resolve(
        &self,
        family: ProxyHeader,
        peer: IpAddr,
        headers: &mut HeaderMap,
    ) -> Forwarding {
        let [chain, other_chain] = match family {
            ProxyHeader::XForwarded => ["x-forwarded-for", "forwarded"],
            ProxyHeader::Forwarded => ["forwarded", "x-forwarded-for"],
        };
        if !self.trusts(peer) {
            if !self.defers_to_application {
                headers.remove(chain);
                headers.remove(other_chain);
            }
            return Forwarding::default();
        }
        headers.remove(other_chain);
        let (mut client, mut hops, mut through_edge) = (None, 0, self.is_edge(peer));
        for entry in from_the_right(headers, chain) {
            let node = match family {
                ProxyHeader::XForwarded => Some(entry),
                ProxyHeader::Forwarded => parameter(entry, "for"),
            };
            // Even without a usable address, this entry is a trusted proxy's.
            hops += 1;
            let Some(address) = node.and_then(parse_node) else {
                break;
            };
            client = Some(address);
            through_edge |= self.is_edge(address.ip());
            if !self.trusts(address.ip()) {
                break;
            }
        }
        if through_edge && let Some(ip) = connecting_ip(headers) {
            client = Some((ip, 0).into());
        }

        // Each trusted hop may have added one value. Any further left came from the client.
        for list in [
            chain,
            "x-forwarded-proto",
            "x-forwarded-host",
            "x-forwarded-port",
        ] {
            keep_last(headers, list, hops.max(1));
        }
        let field = |x_name, key| match family {
            ProxyHeader::XForwarded => from_the_right(headers, x_name).last(),
            ProxyHeader::Forwarded => from_the_right(headers, chain)
                .filter_map(|entry| parameter(entry, key))
                .last(),
        };
        let schemes = [("https", true), ("http", false)];
        let port = from_the_right(headers, "x-forwarded-port")
            .last()
            .filter(|_| family == ProxyHeader::XForwarded);
        Forwarding {
            is_proxied: true,
            client,
            secure: field("x-forwarded-proto", "proto")
                .and_then(|scheme| parse::word(scheme, &schemes).ok()),
            host: field("x-forwarded-host", "host").map(str::to_owned),
            port: port.and_then(|port| port.parse().ok()),
        }
    }
}

/// The list's items, nearest proxy first, with an empty one for any that is not ASCII. A proxy
/// appends to the client's own line, so nothing in that, such as an unclosed quote, may affect the rest.
fn from_the_right<'a>(headers: &'a HeaderMap, name: &'static str) -> impl Iterator<Item = &'a str> {
    (headers.get_all(name).into_iter().rev())
        .flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b','))
        .map(|item| str::from_utf8(item).ok().filter(|item| item.is_ascii()))
        .map(|item| item.unwrap_or_default().trim())
}

fn keep_last(headers: &mut HeaderMap, name: &'static str, count: usize) {
    if from_the_right(headers, name).nth(count).is_some() {
        let mut kept: Vec<_> = from_the_right(headers, name).take(count).collect();
        kept.reverse();
        let line = HeaderValue::try_from(kept.join(", ")).expect("they were header values");
        headers.insert(name, line);
    }
}

fn parameter<'a>(element: &'a str, key: &str) -> Option<&'a str> {
    (element.split(';').filter_map(|pair| pair.split_once('=')))
        .find(|(name, _)| name.trim().eq_ignore_ascii_case(key))
        .map(|(_, value)| value.trim().trim_matches('"'))
}

/// An address, with a port or with 0 for none.
fn parse_node(node: &str) -> Option<SocketAddr> {
    // RFC 7239 allows an obfuscated port, which starts with an underscore.
    let bare = node.split(":_").next().unwrap_or(node);
    let bare = (bare
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']')))
    .unwrap_or(bare);
    let address = (node.parse().ok()).or_else(|| Some(SocketAddr::new(bare.parse().ok()?, 0)))?;
    Some(SocketAddr::new(address.ip().to_canonical(), address.port()))
}

fn connecting_ip(headers: &HeaderMap) -> Option<IpAddr> {
    let mut lines = headers
        .get_all("cf-connecting-ip")
        .into_iter()
        .map(HeaderValue::to_str);
    match (lines.next(), lines.next()) {
        (Some(Ok(line)), None) => line.trim().parse().ok().map(|ip: IpAddr| ip.to_canonical()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use super::*;

    /// What a proxy passes on for a client at 203.0.113.7, and the same behind a second proxy.
    fn assert_forging_fails(forged: &[u8]) -> bool {
        static PROXIES: LazyLock<TrustedProxies> =
            LazyLock::new(|| TrustedProxies::parse("private, cloudflare").unwrap());
        let Ok(own_line) = HeaderValue::from_bytes(forged) else {
            return false;
        };
        for (hops, is_joined) in [(1, true), (1, false), (2, true)] {
            let mut headers = HeaderMap::new();
            for (name, appended) in [
                (
                    "forwarded",
                    ["for=203.0.113.7;proto=http", "for=10.0.0.2;proto=https"],
                ),
                ("x-forwarded-for", ["203.0.113.7", "10.0.0.2"]),
                ("x-forwarded-proto", ["http", "https"]),
            ] {
                let mut line = appended[..hops].join(", ").into_bytes();
                match is_joined {
                    true => line = [forged, b", ", &line].concat(),
                    false => _ = headers.append(name, own_line.clone()),
                }
                headers.append(name, line.try_into().unwrap());
            }
            headers.insert("cf-connecting-ip", "198.51.100.1".parse().unwrap());
            for family in [ProxyHeader::XForwarded, ProxyHeader::Forwarded] {
                let mut headers = headers.clone();
                let found = PROXIES.resolve(family, [127, 0, 0, 1].into(), &mut headers);
                let chains =
                    ["forwarded", "x-forwarded-for"].map(|it| from_the_right(&headers, it));
                assert_eq!(chains.into_iter().flatten().count(), hops);
                let expected = (Some(([203, 0, 113, 7], 0).into()), Some(false), None);
                assert_eq!((found.client, found.secure, found.host), expected);
            }
        }
        true
    }

    #[test]
    fn fuzz_forwarding_believes_only_what_proxies_appended() {
        let pieces = [
            "for=",
            "proto=https",
            "host=evil",
            "\"",
            "\\",
            ",",
            ";",
            " ",
            "10.0.0.1",
            "104.16.0.1",
            "[::1]",
            ":80",
            ":_a",
        ];
        fuzz::check(3000, &pieces, |input| {
            if let Some(address) = str::from_utf8(input).ok().and_then(parse_node) {
                assert_eq!(parse_node(&address.to_string()), Some(address));
            }
            assert_forging_fails(input)
        });
    }
}
