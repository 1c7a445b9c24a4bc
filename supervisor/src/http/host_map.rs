//! Matches a host against names such as `example.com`, `*.example.com` and `*`.

use std::borrow::Cow;
use std::collections::HashMap;

pub struct HostMap<T> {
    /// A wildcard is here without its `*`, and so starts with a dot.
    named: HashMap<Box<str>, T>,
    rest: Option<T>,
}

impl<'a, T> FromIterator<(&'a str, T)> for HostMap<T> {
    /// The names must be in lower case.
    fn from_iter<I: IntoIterator<Item = (&'a str, T)>>(entries: I) -> Self {
        let (mut named, mut rest) = (HashMap::new(), None);
        for (name, value) in entries {
            match name.trim_start_matches('*') {
                "" => rest = Some(value),
                name => _ = named.insert(name.into(), value),
            }
        }
        Self { named, rest }
    }
}

impl<T> HostMap<T> {
    /// An exact name wins, then the longest wildcard, then `*`. The host, which has no port, is
    /// asked for only if it matters.
    pub fn get<'a>(&self, host: impl FnOnce() -> Option<&'a str>) -> Option<&T> {
        let named = (!self.named.is_empty()).then(|| self.find(&normalised(host()?)));
        named.flatten().or(self.rest.as_ref())
    }

    fn find(&self, host: &str) -> Option<&T> {
        let parents = host.match_indices('.').map(|(at, _)| &host[at..]);
        // Any longer one is no host name, and would only cost many look-ups.
        let is_name = host.len() <= 253 && !host.starts_with('.');
        let mut names = [host].into_iter().chain(parents).take_while(|_| is_name);
        names.find_map(|name| self.named.get(name))
    }
}

/// In lower case, with no dot at its end.
fn normalised(host: &str) -> Cow<'_, str> {
    let host = host.strip_suffix('.').unwrap_or(host);
    match host.bytes().any(|byte| byte.is_ascii_uppercase()) {
        true => host.to_ascii_lowercase().into(),
        false => host.into(),
    }
}
