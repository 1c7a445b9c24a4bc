//! Lays a site's keys over the file's top level, and that over the environment.

use std::path::PathBuf;

use super::node::{Node, Value};
use super::reading::{OnBad, Row, Source, Variables};
use super::{
    ConfigFile, ListenerSettings, Report, ServerSettings, SiteSettings, broadcast, misspelling,
    mounts,
};

/// These tell one site from another, so they cannot be defaults.
pub(super) const NOT_INHERITED: [&str; 7] = [
    "name",
    "hosts",
    "redirect_hosts",
    "process",
    "broadcast_app_id",
    "broadcast_app_key",
    "broadcast_app_secret",
];

/// The settings as they were written.
pub struct Settings {
    pub file: Option<PathBuf>,
    pub server: ServerSettings,
    pub listener: ListenerSettings,
    /// At least one.
    pub sites: Vec<SiteSettings>,
    /// False if the top level, or the environment alone, describes the only site.
    pub lists_sites: bool,
}

pub(super) fn server_rows() -> impl Iterator<Item = Row> {
    ServerSettings::rows().chain(ListenerSettings::rows())
}

pub(super) fn variable_rows() -> impl Iterator<Item = Row> {
    (server_rows().chain(SiteSettings::rows())).filter(|row| row.is_variable)
}

impl Settings {
    /// From the file, if there is one, and this process's environment.
    pub fn load(file: Option<&ConfigFile>, report: &mut Report) -> Self {
        let known: Vec<_> = (variable_rows().map(|row| row.name.to_ascii_uppercase())).collect();
        for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
            if let Some(meant) = misspelling::meant_by(&name, &known) {
                report.warn(format!(
                    "{name} is no setting of the server's; did you mean {meant}?"
                ));
            }
        }
        Self::read(file, &|name| std::env::var_os(name), report)
    }

    pub fn read(file: Option<&ConfigFile>, variables: &Variables, report: &mut Report) -> Self {
        let top = file.and_then(|file| report.check(file.parse()));
        let top = top.as_ref().and_then(|top| top.entries().ok());
        let keys = Keys::new();
        let (mut of_server, mut defaults, mut sections) = (Vec::new(), Vec::new(), &[][..]);
        for entry in top.unwrap_or_default() {
            match entry.key.as_str() {
                "site" => sections = entry.items(),
                key if keys.server.contains(&key) => of_server.push(entry.clone()),
                key if keys.site.contains(&key) => defaults.push(entry.clone()),
                _ => report.errors.push(keys.unknown(entry)),
            }
        }
        let mut source = Source::of_variables(variables);
        source.entries = of_server;
        let server = ServerSettings::read(&source, report);
        let listener = ListenerSettings::read(&source, report);

        // An application may have a HOSTS of its own, which must not turn its visitors away.
        let heeds_hosts = sections.is_empty() && server.acme.acme_email.is_some();
        // With one secret, each site could sign for the others' channels.
        let is_shared_secret = |name: &str| !sections.is_empty() && broadcast::is_variable(name);
        let of_sites = |name: &str| {
            variables(name)
                .filter(|_| (heeds_hosts || !name.ends_with("HOSTS")) && !is_shared_secret(name))
        };
        if !sections.is_empty() && variables("BROADCAST_APP_KEY").is_some() {
            report.warn("BROADCAST_APP_KEY is ignored, since the file lists sites; set broadcast_app_key and the other two below a [[site]]");
        }
        let mut source = Source::of_variables(&of_sites);
        source.entries = defaults.clone();
        // Read in any case, to find the mistakes in defaults that every site overrides.
        let mut sites = vec![SiteSettings::read(&source, report)];
        if !sections.is_empty() {
            sites.clear();
            for entry in defaults.extract_if(.., |it| NOT_INHERITED.contains(&it.key.as_str())) {
                let problem = format!(
                    "{} belongs to one site; move it below a [[site]]",
                    entry.key
                );
                report.errors.push(entry.line.say(problem));
            }
        }
        for section in sections {
            source.entries = keys.overlay(&defaults, section, report);
            source.line = section.line.clone();
            let site = SiteSettings::read(&source, report);
            let mounts = mounts::read(&site, &source, report);
            sites.extend([site].into_iter().chain(mounts));
        }
        if sections.is_empty() && sites[0].mount.is_some() {
            let line = sites[0].written.line_of("mount");
            report
                .errors
                .push(line.say("mount needs its site to start with [[site]]"));
        }
        report.drop_repeats();
        Self {
            file: file.map(|file| file.path.clone()),
            server,
            listener,
            sites,
            lists_sites: !sections.is_empty(),
        }
    }

    pub(super) fn secret_names() -> impl Iterator<Item = String> {
        let secret = variable_rows().filter(|row| row.on_bad == OnBad::StopWithoutValue);
        secret.map(|row| row.name.to_ascii_uppercase())
    }
}

struct Keys {
    server: Vec<&'static str>,
    site: Vec<&'static str>,
}

impl Keys {
    fn new() -> Self {
        Self {
            server: server_rows().map(|row| row.name).collect(),
            site: SiteSettings::rows().map(|row| row.name).collect(),
        }
    }

    fn unknown(&self, entry: &Node) -> String {
        let known = (self.site.iter().chain(&self.server))
            .copied()
            .chain(["site"]);
        let advice = misspelling::nearest(&entry.key, known).map_or(
            "the manual's page on configuration lists them all".into(),
            |meant| format!("did you mean {meant}?"),
        );
        (entry.line).say(format!("{} is no setting; {advice}", entry.key))
    }

    fn overlay(&self, defaults: &[Node], section: &Node, report: &mut Report) -> Vec<Node> {
        let mut entries = defaults.to_vec();
        let own = (section.entries()).map_err(|_| section.invalid("start each site with [[site]]"));
        for entry in report.check(own).unwrap_or_default() {
            match entry.key.as_str() {
                key if self.site.contains(&key) => set(&mut entries, entry),
                key if self.server.contains(&key) => report.errors.push(entry.line.say(format!(
                    "{key} applies to the whole server; move it above the first [[site]]"
                ))),
                _ => report.errors.push(self.unknown(entry)),
            }
        }
        entries
    }
}

/// A table adds to the one that is there. Any other value replaces it.
fn set(entries: &mut Vec<Node>, entry: &Node) {
    let Some(present) = entries.iter_mut().find(|it| it.key == entry.key) else {
        return entries.push(entry.clone());
    };
    match (&mut present.value, &entry.value) {
        (Value::Table(present), Value::Table(more)) => more.iter().for_each(|it| set(present, it)),
        _ => *present = entry.clone(),
    }
}
