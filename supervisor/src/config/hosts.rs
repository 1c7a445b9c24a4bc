//! The names of sites, and the hosts that they answer for.

use std::collections::HashMap;
use std::net::Ipv6Addr;

use super::node::{Line, Node};
use super::parse::Parsed;
use super::{Report, SiteSettings};

const DEFAULT_NAME: &str = "default";

#[derive(Debug, Clone)]
pub struct Host {
    /// In lower case with no dot at its end: `example.com`, `*.example.com` or `*`.
    pub name: String,
    pub line: Line,
}

impl Host {
    pub(super) fn read(node: &Node) -> Parsed<Self> {
        Ok(Self {
            name: node.parse(host_name)?,
            line: node.line.clone(),
        })
    }

    pub fn is_wildcard(&self) -> bool {
        self.name.starts_with('*')
    }
}

pub(super) fn host_name(text: &str) -> Parsed<String> {
    let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && (label.bytes()).all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    let is_ipv6 = (name.strip_prefix('[').and_then(|it| it.strip_suffix(']')))
        .is_some_and(|address| address.parse::<Ipv6Addr>().is_ok());
    let labels = name.strip_prefix("*.").unwrap_or(&name);
    if name == "*" || is_ipv6 || (name.len() <= 253 && labels.split('.').all(is_label)) {
        return Ok(name);
    }
    Err(match name.is_ascii() {
        true => "expected a host such as example.com, *.example.com or *, with no scheme or port",
        false => "write an international name in its xn-- form",
    }
    .into())
}

/// It is used in paths, in labels of metrics and on the command line.
pub(super) fn site_name(text: &str) -> Parsed<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let starts_well = text.starts_with(|c: char| c.is_ascii_alphanumeric());
    (starts_well && text.len() <= 253 && text.chars().all(is_plain))
        .then(|| text.into())
        .ok_or_else(|| "expected a letter or digit, then letters, digits, ., _ and -".into())
}

impl SiteSettings {
    pub fn name(&self) -> &str {
        let first_host = (self.hosts.first()).filter(|host| site_name(&host.name).is_ok());
        (self.name.as_deref())
            .or(first_host.map(|host| host.name.as_str()))
            .unwrap_or(DEFAULT_NAME)
    }
}

/// Lets a site that is alone take every host, and refuses what is named twice.
pub(super) fn resolve(sites: &mut [SiteSettings], report: &mut Report) {
    let is_no_mount = |site: &SiteSettings| site.mount_path().is_empty();
    let is_alone = sites.iter().filter(|it| is_no_mount(it)).count() == 1;
    for site in sites
        .iter_mut()
        .filter(|site| site.hosts.is_empty() && is_no_mount(site))
    {
        let line = site.written.line_of("hosts").clone();
        match is_alone {
            true => site.hosts.push(Host {
                name: "*".into(),
                line,
            }),
            false => (report.errors).push(line.say("this site needs hosts; \"*\" takes the rest")),
        }
    }
    check(sites.iter(), report);
}

pub(super) fn check<'a>(sites: impl Iterator<Item = &'a SiteSettings>, report: &mut Report) {
    let (mut names, mut hosts) = (HashMap::new(), HashMap::new());
    let twice = |what: String, first: &Line, again: &Line| match first.is_in_file() {
        true => again.say(format!(
            "{what} is named twice, first on line {}",
            first.number()
        )),
        false => again.say(format!("{what} is named twice")),
    };
    for site in sites {
        let (name, line) = (site.name(), site.written.line_of("name"));
        if let Some(first) = names.insert(name, line) {
            let problem = twice(format!("the site {name}"), first, line);
            report
                .errors
                .push(problem + "; give each site its own name");
        }
        for Host { name, line } in site.hosts.iter().chain(&site.redirect_hosts) {
            if let Some(first) = hosts.insert(name, line) {
                (report.errors).push(twice(format!("the host {name}"), first, line));
            }
        }
        if let Some(host) = site.redirect_hosts.first()
            && site.hosts.first().is_some_and(Host::is_wildcard)
        {
            let problem = "redirect_hosts lead to the first of hosts, which must not be a wildcard";
            report.errors.push(host.line.say(problem));
        }
    }
}
