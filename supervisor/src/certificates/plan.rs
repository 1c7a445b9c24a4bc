//! Where each host's certificate comes from, as the configuration has it.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use http::Uri;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::Certificates;
use super::challenges::Method;
use super::files::KeyFiles;
use crate::config::{AcmeSettings, Config, Host, Report, SiteSettings, TlsVersion};
use crate::launcher::Launcher;
use crate::telemetry::outbound::{tls_builder, trusting_the_system};
use crate::tls::{Certificate, parse_chain};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Supplier {
    Files(KeyFiles),
    /// The authority issues one for this host.
    Acme(String),
}

pub(super) struct PlannedHost {
    /// `None` unless the file lists sites.
    pub(super) site: Option<String>,
    pub(super) name: String,
    pub(super) supplier: Option<Supplier>,
}

pub struct CertificatePlan {
    pub(super) hosts: Vec<PlannedHost>,
    /// Only a pair that is in service already may have an error.
    pub(super) pairs: HashMap<KeyFiles, Result<Arc<Certificate>, String>>,
    pub(super) acme: Option<AcmePlan>,
}

pub(super) struct AcmePlan {
    pub(super) email: String,
    pub(super) directory: String,
    /// What `ACME_CA` holds.
    roots: Option<Vec<u8>>,
    pub(super) client: ClientConfig,
    /// In the order to try them.
    pub(super) methods: Vec<Method>,
}

impl CertificatePlan {
    /// Checks the settings and reads the files that they name. It blocks, and contacts nobody.
    pub fn new(config: &Config, running: Option<&Certificates>, report: &mut Report) -> Self {
        let launcher = running.map(|it| it.launcher.clone()).unwrap_or_default();
        let has_acme = config.server.acme.acme_email.is_some();
        let mut plan = Self {
            hosts: Vec::new(),
            pairs: HashMap::new(),
            acme: None,
        };
        for site in config.sites.iter().map(|site| &site.settings) {
            let files = (site.written).locate(report, |report| {
                let files = report.check(key_files(site)).flatten()?;
                plan.pairs.entry(files.clone()).or_insert_with(|| {
                    let loaded = files.load(&launcher);
                    if !running.is_some_and(|it| it.serves(&files)) {
                        report.check(loaded.clone());
                    }
                    loaded
                });
                Some(files)
            });
            for host in site.hosts.iter().chain(&site.redirect_hosts) {
                plan.hosts.push(PlannedHost {
                    site: config.lists_sites.then(|| site.name().into()),
                    name: host.name.clone(),
                    supplier: match files.clone() {
                        None if has_acme => ordered(host, report),
                        files => files.map(Supplier::Files),
                    },
                });
            }
        }
        config.server.written.locate(report, |report| {
            plan.acme = report.check(AcmePlan::new(config, &launcher)).flatten();
            plan.check_as_a_whole(config, report);
            if has_acme && running.is_some() && !launcher.guards_store() {
                report
                    .errors
                    .push("acme_email needs a restart, to close state_dir to PHP".into());
            }
        });
        plan
    }

    pub fn has_keys(&self) -> bool {
        self.hosts.iter().any(|host| host.supplier.is_some())
    }

    fn check_as_a_whole(&self, config: &Config, report: &mut Report) {
        if self.has_keys() {
            return;
        }
        let is_empty = |name| std::env::var_os(name).is_some_and(|it| it.is_empty());
        if config.server.acme.acme_email.is_some() {
            let problem = "ACME_EMAIL is set, but HOSTS names no host that can get a certificate";
            report.errors.push(problem.into());
        } else if is_empty("TLS_CERT") || is_empty("TLS_KEY") {
            report.warn("TLS_CERT and TLS_KEY are empty; serving plain HTTP");
        } else if config.listener.tls.tls_min_version == TlsVersion::V13 {
            report.warn("TLS_MIN_VERSION is set without TLS_CERT and TLS_KEY; serving plain HTTP");
        }
    }
}

fn key_files(site: &SiteSettings) -> Result<Option<KeyFiles>, String> {
    match (
        site.certificate.tls_cert.clone(),
        site.certificate.tls_key.clone(),
    ) {
        (Some(chain), Some(key)) => Ok(Some(KeyFiles { chain, key })),
        (None, None) => Ok(None),
        _ => Err("TLS_CERT and TLS_KEY must be set together".into()),
    }
}

fn ordered(host: &Host, report: &mut Report) -> Option<Supplier> {
    let name = &host.name;
    let kind = if host.is_wildcard() {
        "a wildcard"
    } else if is_address(name) {
        "an address"
    } else if name.rsplit('.').next() == Some("localhost") {
        "a local name"
    } else {
        return Some(Supplier::Acme(name.clone()));
    };
    report.warn(host.line.say(format!(
        "No certificate is ordered for {name}, which is {kind}; for HTTPS it needs a tls_cert"
    )));
    None
}

pub(super) fn is_address(host: &str) -> bool {
    host.starts_with('[') || host.parse::<Ipv4Addr>().is_ok()
}

impl AcmePlan {
    fn new(config: &Config, launcher: &Launcher) -> Result<Option<Self>, String> {
        let AcmeSettings {
            acme_email: Some(email),
            acme_directory: directory,
            acme_ca,
        } = &config.server.acme
        else {
            return Ok(None);
        };
        if !is_email(email) {
            return Err(format!(
                "ACME_EMAIL={email:?} is not one address such as ops@example.com"
            ));
        }
        if !(directory.parse::<Uri>()).is_ok_and(|url| url.scheme_str() == Some("https")) {
            return Err(format!(
                "ACME_DIRECTORY={directory:?} is not an https:// URL"
            ));
        }
        let listens = |is_tls| config.listeners.iter().any(|it| it.is_tls == is_tls);
        if !listens(true) {
            return Err("ACME_EMAIL needs an address in LISTEN_TLS".into());
        }
        let (roots, client) = match acme_ca {
            Some(path) => {
                let roots = (launcher.read_key(path))
                    .map_err(|error| format!("ACME_CA={path:?} cannot be read: {error}"))?;
                let store = trust(&roots).map_err(|fault| format!("ACME_CA={path:?} {fault}"))?;
                (Some(roots), tls_builder().with_root_certificates(store))
            }
            None => (
                None,
                trusting_the_system(true).map_err(|error| {
                    format!("ACME_EMAIL needs the ca-certificates package, or ACME_CA: {error}")
                })?,
            ),
        };
        let http = listens(false).then_some(Method::Http);
        Ok(Some(Self {
            email: email.clone(),
            directory: directory.clone(),
            roots,
            client: client.with_no_client_auth(),
            methods: http.into_iter().chain([Method::TlsAlpn]).collect(),
        }))
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        (&self.email, &self.directory, &self.roots, &self.methods)
            == (&other.email, &other.directory, &other.roots, &other.methods)
    }
}

fn is_email(text: &str) -> bool {
    let is_part = |part: &str| {
        !part.is_empty()
            && (part.bytes()).all(|it| it.is_ascii_graphic() && !b"@,:<>?".contains(&it))
    };
    (text.split_once('@')).is_some_and(|(user, domain)| is_part(user) && is_part(domain))
}

fn trust(pem: &[u8]) -> Result<RootCertStore, String> {
    let mut store = RootCertStore::empty();
    for root in parse_chain(pem).map_err(|fault| fault.to_string())? {
        (store.add(root)).map_err(|error| format!("holds an unusable certificate: {error}"))?;
    }
    Ok(store)
}
