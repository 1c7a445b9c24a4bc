//! Which site answers for a host.

use std::cmp::Reverse;
use std::sync::Arc;

use http::header::HOST;
use http::request::Parts;

use crate::cache::PageCache;
use crate::http::{HostMap, split_host};
use crate::pools::Pool;
use crate::sites::Release;
use crate::topics::News;

#[derive(Clone, Copy)]
struct Target {
    index: usize,
    redirects: bool,
}

/// The sites that are served. A reload replaces the whole of it in one step.
pub struct Sites {
    releases: Vec<Arc<Release>>,
    targets: HostMap<Target>,
    /// For each release, the places of its mounts, with the longest path first.
    mounts: Vec<Vec<usize>>,
}

pub struct Choice<'a> {
    pub release: &'a Arc<Release>,
    /// The host is one of `redirect_hosts`.
    pub redirects: bool,
}

impl Sites {
    pub fn new(releases: Vec<Arc<Release>>) -> Self {
        let (mut targets, mut mounts) = (Vec::new(), vec![Vec::new(); releases.len()]);
        let settings_at = |index: usize| &releases[index].site.settings;
        for (index, release) in releases.iter().enumerate() {
            let settings = &release.site.settings;
            // A site's mounts follow it.
            if let Some(owner) = (0..=index)
                .rfind(|&it| settings_at(it).mount_path().is_empty())
                .filter(|&it| it != index)
            {
                mounts[owner].push(index);
                mounts[owner].sort_by_key(|&it| Reverse(settings_at(it).mount_path().len()));
            }
            for (hosts, redirects) in [(&settings.hosts, false), (&settings.redirect_hosts, true)] {
                let target = Target { index, redirects };
                targets.extend(hosts.iter().map(|host| (host.name.as_str(), target)));
            }
        }
        Self {
            targets: targets.into_iter().collect(),
            mounts,
            releases,
        }
    }

    /// In the order of the file.
    pub fn all(&self) -> &[Arc<Release>] {
        &self.releases
    }

    /// Whether there is more than one site with its mounts.
    pub fn are_rivals(&self) -> bool {
        (self.mounts.first()).is_some_and(|mounts| self.releases.len() > 1 + mounts.len())
    }

    pub fn pools(&self) -> impl Iterator<Item = &Arc<Pool>> {
        self.releases.iter().filter_map(|it| it.pool.as_ref())
    }

    pub fn by_name(&self, name: &str) -> Option<&Arc<Release>> {
        (self.releases.iter()).find(|release| release.site.settings.name() == name)
    }

    /// The caches of one site with its mounts, or all.
    pub fn caches(&self, name: Option<&str>) -> impl Iterator<Item = &Arc<PageCache>> {
        let sites = self.releases.iter().map(|it| &it.site);
        let named = sites.filter(move |it| name.is_none_or(|name| it.settings.owner() == name));
        named.filter_map(|it| it.cache.as_ref())
    }

    /// Purges those, on the other servers too. False if there is none.
    pub fn purge(&self, name: Option<&str>, tags: &[Vec<u8>]) -> bool {
        let tags = Vec::from_iter(tags.iter().map(Vec::as_slice));
        self.caches(name).for_each(|it| it.purge(&tags));
        for release in &self.releases {
            let site = &release.site.settings;
            let is_meant = site.mount_path().is_empty() && name.is_none_or(|it| it == site.name());
            if is_meant && release.site.cache.is_some() {
                release.hub.tell_others(&News::PurgeTags(tags.clone()));
            }
        }
        self.caches(name).next().is_some()
    }

    /// Gives each cache an equal part, so that no site can evict another's pages. Those that
    /// only `old` has are emptied, since a long request may keep its site in memory.
    pub fn divide_cache(&self, bytes: u64, old: &Self) {
        let caches = |sites: &Self| Vec::from_iter(sites.caches(None).cloned());
        let (current, mut replaced) = (caches(self), caches(old));
        replaced.retain(|old| !current.iter().any(|it| Arc::ptr_eq(it, old)));
        replaced.iter().for_each(|it| it.resize(0));
        current
            .iter()
            .for_each(|it| it.resize(bytes / current.len() as u64));
    }

    pub fn choose(&self, head: &Parts) -> Option<Choice<'_>> {
        let &Target { index, redirects } = self.targets.get(|| host_of(head))?;
        let mount = (!redirects).then(|| self.mount_for(index, head)).flatten();
        let release = mount.unwrap_or(&self.releases[index]);
        Some(Choice { release, redirects })
    }

    fn mount_for(&self, owner: usize, head: &Parts) -> Option<&Arc<Release>> {
        let mut mounts = self.mounts[owner].iter().map(|&it| &self.releases[it]);
        mounts.find(|it| it.site.router.covers(head.uri.path()))
    }
}

/// With no port. The target's host wins over the header.
fn host_of(head: &Parts) -> Option<&str> {
    (head.uri.host()).or_else(|| Some(split_host(head.headers.get(HOST)?.to_str().ok()?)?.0))
}
