//! What a reload takes over from the file.

use std::sync::Arc;

use super::{Config, Report, SiteConfig, hosts};

/// The server's own keys that a reload applies. Any other needs a restart.
const APPLIED: [&str; 6] = [
    "listen",
    "listen_addr",
    "listen_tls",
    "acme_email",
    "acme_directory",
    "acme_ca",
];

impl Config {
    /// The configuration to run with after a reload that has read `new`.
    pub fn reloaded(&self, new: Self, report: &mut Report) -> Self {
        let written = &new.server.written;
        for key in (written.differences(&self.server.written)).filter(|key| !APPLIED.contains(key))
        {
            let warning = format!("the change of {key} takes effect only at a restart");
            report.warn(written.line_of(key).say(warning));
        }
        let mut server = self.server.clone();
        server.acme = new.server.acme;
        Self {
            server,
            listener: self.listener.clone(),
            ..new
        }
    }

    /// The same if only one site is reloaded with its mounts, which may also come or go.
    pub fn with_site_of(&self, new: &Self, name: &str, report: &mut Report) -> Self {
        let is_named = |site: &Arc<SiteConfig>| site.settings.owner() == name;
        let mut config = self.clone();
        let place = config.sites.iter().position(is_named);
        let own: Vec<_> = new
            .sites
            .iter()
            .filter(|it| is_named(it))
            .cloned()
            .collect();
        if place.is_none() && own.is_empty() {
            let mut names: Vec<_> = new.sites.iter().map(|it| it.settings.owner()).collect();
            names.dedup();
            let names = names.join(", ");
            (report.errors).push(format!("there is no site {name}; the sites are {names}"));
        }
        config.sites.retain(|it| !is_named(it));
        let place = place.unwrap_or(config.sites.len());
        config.sites.splice(place..place, own);
        let (mut clashes, sites) = (
            Report::default(),
            config.sites.iter().map(|it| &it.settings),
        );
        hosts::check(sites, &mut clashes);
        if self.lists_sites != new.lists_sites
            || config.sites.is_empty()
            || !clashes.errors.is_empty()
        {
            (report.errors).push(format!(
                "the change of {name} affects other sites; reload them all"
            ));
        }
        config
    }
}
