//! Which site answers for a host.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use http::header::HOST;
use http::request::Parts;

use crate::http::split_host;
use crate::pools::Pool;
use crate::sites::Release;

#[derive(Clone, Copy)]
struct Target {
    index: usize,
    redirects: bool,
}

/// The sites that are served. A reload replaces the whole of it in one step.
pub struct Sites {
    releases: Vec<Arc<Release>>,
    /// A wildcard is here without its `*`, and so starts with a dot.
    named: HashMap<Box<str>, Target>,
    rest: Option<Target>,
}

pub struct Choice<'a> {
    pub release: &'a Arc<Release>,
    /// The host is one of `redirect_hosts`.
    pub redirects: bool,
}

impl Sites {
    pub fn new(releases: Vec<Arc<Release>>) -> Self {
        let (mut named, mut rest) = (HashMap::new(), None);
        for (index, release) in releases.iter().enumerate() {
            let settings = &release.site.settings;
            for (hosts, redirects) in [(&settings.hosts, false), (&settings.redirect_hosts, true)] {
                for host in hosts {
                    match host.name.trim_start_matches('*') {
                        "" => rest = Some(Target { index, redirects }),
                        name => _ = named.insert(name.into(), Target { index, redirects }),
                    }
                }
            }
        }
        Self {
            releases,
            named,
            rest,
        }
    }

    /// In the order of the file.
    pub fn all(&self) -> &[Arc<Release>] {
        &self.releases
    }

    pub fn pools(&self) -> impl Iterator<Item = &Arc<Pool>> {
        self.releases.iter().filter_map(|it| it.pool.as_ref())
    }

    pub fn by_name(&self, name: &str) -> Option<&Arc<Release>> {
        (self.releases.iter()).find(|release| release.site.settings.name() == name)
    }

    /// An exact name wins, then the longest wildcard, then `*`.
    pub fn choose(&self, head: &Parts) -> Option<Choice<'_>> {
        let named = (!self.named.is_empty()).then(|| self.find(&host_of(head)?));
        let Target { index, redirects } = named.flatten().or(self.rest)?;
        let release = &self.releases[index];
        Some(Choice { release, redirects })
    }

    fn find(&self, host: &str) -> Option<Target> {
        let parents = host.match_indices('.').map(|(at, _)| &host[at..]);
        // Any longer one is no host name, and would only cost many look-ups.
        let is_name = host.len() <= 253 && !host.starts_with('.');
        let mut names = [host].into_iter().chain(parents).take_while(|_| is_name);
        names.find_map(|name| self.named.get(name)).copied()
    }
}

/// In lower case, with no port and no dot at its end. The target's host wins over the header.
fn host_of(head: &Parts) -> Option<Cow<'_, str>> {
    let host = match head.uri.host() {
        Some(host) => host,
        None => split_host(head.headers.get(HOST)?.to_str().ok()?)?.0,
    };
    let host = host.strip_suffix('.').unwrap_or(host);
    Some(match host.bytes().any(|byte| byte.is_ascii_uppercase()) {
        true => host.to_ascii_lowercase().into(),
        false => host.into(),
    })
}
