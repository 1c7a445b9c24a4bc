//! Every check of the configuration that needs neither a port nor PHP.

use std::sync::Arc;

use crate::config::{Config, Report, Settings};
use crate::launcher;
use crate::privileges::Privileges;
use crate::sites::Site;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::profiler::{self, Destination};
use crate::telemetry::traces::Collector;
use crate::tls::Tls;

/// The settings, and what has been read from the files that they name.
pub struct Prepared {
    pub(super) config: Arc<Config>,
    pub site: Arc<Site>,
    pub(super) tls: Option<Tls>,
    pub(super) collector: Option<Collector>,
    pub(super) destination: Option<Destination>,
    pub(super) metrics: &'static Metrics,
}

impl Prepared {
    /// `None` if the report has any error, from now or earlier.
    pub fn new(settings: Settings, privileges: &Privileges, report: &mut Report) -> Option<Self> {
        let (config, metrics) = (Config::resolve(settings, report), Metrics::new());
        launcher::check(&config, privileges, report);
        let prepared = Self {
            tls: Tls::new(
                &config.listener.tls,
                &config.sites[0].settings.certificate,
                report,
            ),
            collector: Collector::new(&config.server.traces, report),
            destination: profiler::check(&config.server.profiler, report),
            site: Site::load(&config.sites[0], metrics, report)?.into(),
            config: config.into(),
            metrics,
        };
        report.errors.is_empty().then_some(prepared)
    }
}
