//! Every check of the configuration that needs neither a port nor PHP.

use std::sync::Arc;

use crate::certificates::CertificatePlan;
use crate::config::{Config, Report, Settings, SiteConfig};
use crate::disk::links;
use crate::launcher;
use crate::pipeline::Sites;
use crate::privileges::Privileges;
use crate::sites::{Release, Shares, Site};
use crate::telemetry::metrics::Metrics;
use crate::telemetry::profiler::{self, Destination};
use crate::telemetry::traces::Collector;
use crate::topics::Hubs;

/// The settings, and what has been read from the files that they name.
pub struct Prepared {
    pub(super) config: Arc<Config>,
    pub sites: Vec<Arc<Site>>,
    pub(super) certificates: CertificatePlan,
    pub(super) collector: Option<Collector>,
    pub(super) destination: Option<Destination>,
    pub(super) metrics: &'static Metrics,
}

impl Prepared {
    /// `None` if the report has any error, from now or earlier.
    pub fn new(settings: Settings, privileges: &Privileges, report: &mut Report) -> Option<Self> {
        let (config, metrics) = (Config::resolve(settings, report), Metrics::new());
        if let Some((_, default)) = privileges.separate_accounts() {
            links::distrust_sites(default.uid);
        }
        launcher::check(&config, privileges, report);
        let (server, written) = (&config.server, &config.server.written);
        let prepared = Self {
            certificates: CertificatePlan::new(&config, None, report),
            collector: written.locate(report, |it| Collector::new(&server.traces, it)),
            destination: written.locate(report, |it| profiler::check(&server.profiler, it)),
            sites: (config.sites.iter())
                .filter_map(|site| load_site(&config, site, metrics, report))
                .collect(),
            config: config.into(),
            metrics,
        };
        report.drop_repeats();
        report.errors.is_empty().then_some(prepared)
    }

    /// With no pools, for asking how a request would be routed.
    pub fn unbooted_sites(&self) -> Sites {
        let shares = Shares::new(&self.config, self.metrics);
        let hubs = Hubs::new(0);
        let release = |site: &Arc<Site>| Release {
            site: site.clone(),
            shares: shares.clone(),
            hub: hubs.of_site(&site.settings, site.metrics),
            pool: None,
            generation: None,
        };
        Sites::new(self.sites.iter().map(release).map(Arc::new).collect())
    }
}

/// `None` after an error in the report.
pub(super) fn load_site(
    config: &Config,
    site: &Arc<SiteConfig>,
    of_server: &'static Metrics,
    report: &mut Report,
) -> Option<Arc<Site>> {
    let metrics = match config.lists_sites {
        true => of_server.of_site(site.settings.name()),
        false => of_server,
    };
    let load = |report: &mut Report| Site::load(site, metrics, report);
    site.settings.written.locate(report, load).map(Arc::new)
}
