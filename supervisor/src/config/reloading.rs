//! What a reload takes over from the file.

use super::{Config, Report, hosts};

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

    /// The same if only one site is reloaded, which may also come or go.
    pub fn with_site_of(&self, new: &Self, name: &str, report: &mut Report) -> Self {
        let place = |config: &Self| (config.sites.iter()).position(|it| it.settings.name() == name);
        let mut config = self.clone();
        match (place(self), place(new).map(|at| new.sites[at].clone())) {
            (Some(at), Some(site)) => config.sites[at] = site,
            (Some(at), None) => _ = config.sites.remove(at),
            (None, Some(site)) => config.sites.push(site),
            (None, None) => {
                let names: Vec<_> = new.sites.iter().map(|it| it.settings.name()).collect();
                let names = names.join(", ");
                (report.errors).push(format!("there is no site {name}; the sites are {names}"));
            }
        }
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
