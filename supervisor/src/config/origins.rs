//! `WEBSOCKET_ORIGINS`: the pages elsewhere that may open a WebSocket.

use std::sync::Arc;

use super::hosts::host_name;
use super::parse::{self, Parsed};

/// As a browser names a page in `Origin`, in lower case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WebOrigin {
    pub scheme: String,
    pub host: String,
    pub port: Option<u16>,
}

impl WebOrigin {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim_end_matches('/').to_ascii_lowercase();
        let (scheme, authority) = text.split_once("://")?;
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => (host, Some(port.parse().ok()?)),
            _ => (authority, None),
        };
        let usual_port = match scheme {
            "http" => Some(80),
            "https" => Some(443),
            _ => None,
        };
        Some(Self {
            scheme: scheme.into(),
            host: host_name(host).ok()?,
            port: port.or(usual_port),
        })
    }

    fn covers(&self, page: &Self) -> bool {
        let has_host = match self.host.strip_prefix('*') {
            Some(ending) => page.host.ends_with(ending),
            None => page.host == self.host,
        };
        has_host && self.scheme == page.scheme && self.port == page.port
    }
}

#[derive(Clone, Debug, Default)]
pub struct Origins {
    allows_any: bool,
    patterns: Arc<[WebOrigin]>,
}

impl Origins {
    pub fn parse(text: &str) -> Parsed<Self> {
        let pattern = |item| {
            WebOrigin::parse(item).ok_or_else(|| {
                format!("{item:?} is no origin; expected *, or origins such as https://example.com, https://*.example.com and http://localhost:5173")
            })
        };
        let patterns = parse::items(text).filter(|&it| it != "*").map(pattern);
        Ok(Self {
            allows_any: parse::items(text).any(|it| it == "*"),
            patterns: patterns.collect::<Parsed<_>>()?,
        })
    }

    /// `None` is a page without an origin, such as a file or a sandboxed frame.
    pub fn allow(&self, page: Option<&WebOrigin>) -> bool {
        self.allows_any || page.is_some_and(|page| self.patterns.iter().any(|it| it.covers(page)))
    }
}
