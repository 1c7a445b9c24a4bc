//! A site: everything that is read from the application's tree at the start and at each reload.

pub mod accel_redirect;
pub mod ruling;

pub mod routing;

mod htaccess;

mod error_pages;
mod folders;
mod path;
mod rules;
mod shares;
pub mod wordpress;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use nix::unistd::Uid;
use shm_proto::shared::Heap;

use crate::cache::PageCache;
use crate::compression::Compression;
use crate::config::{Report, SiteConfig, SiteSettings};
use crate::http::Request;
use crate::pools::{GenerationHandle, Pool};
use crate::static_files::StaticFiles;
use crate::telemetry::metrics::Metrics;
use crate::topics::Hub;
use error_pages::ErrorPages;
use routing::{Root, Router, directory};
use ruling::{Resolved, SiteRules};
pub use shares::Shares;

/// A tree of uploads can be of any size. What matters is near the top, which comes first.
const SURVEY_TIME: Duration = Duration::from_millis(250);

pub struct Site {
    pub config: Arc<SiteConfig>,
    pub settings: SiteSettings,
    pub metrics: &'static Metrics,
    pub router: Router,
    pub rules: SiteRules,
    pub static_files: StaticFiles,
    pub compression: Compression,
    pub error_pages: ErrorPages,
    pub accel_root: Option<Root>,
    /// Each reload makes a new one, so no page outlasts the code that has made it.
    pub cache: Option<Arc<PageCache>>,
    /// Whom its PHP runs as, once a purge has asked.
    pub user: OnceLock<Option<Uid>>,
}

/// A site together with the workers that run its scripts, so that no request mixes two deploys.
pub struct Release {
    pub site: Arc<Site>,
    pub shares: Shares,
    pub hub: Arc<Hub>,
    /// `None` with `EXECUTOR=stub`.
    pub pool: Option<Arc<Pool>>,
    /// `None` until PHP has booted, and for a site without a pool.
    pub generation: Option<GenerationHandle>,
}

impl Release {
    /// The same site on the same pool, for another generation.
    pub fn unbooted(&self) -> Self {
        Self {
            site: self.site.clone(),
            shares: self.shares.clone(),
            hub: self.hub.clone(),
            pool: self.pool.clone(),
            generation: None,
        }
    }

    pub fn is_starting(&self) -> bool {
        self.pool.is_some() && self.generation.is_none()
    }

    pub fn heap(&self) -> Option<&Heap> {
        self.pool.as_ref()?.heap.as_deref()
    }
}

impl Site {
    /// What answers a request, and what any rules have to add.
    pub async fn resolve(&self, request: &Request<'_>, is_traced: bool) -> Resolved {
        match self.rules.judge_requests() {
            // Boxed, to keep the future of every other request small.
            true => Box::pin(self.rules.resolve(&self.router, request, is_traced)).await,
            false => ruling::by_rule_files(&self.router, request, is_traced).await,
        }
    }

    /// Call it as the serving user.
    pub fn survey(&self, report: &mut Report) {
        self.survey_until(Some(Instant::now() + SURVEY_TIME), report);
    }

    /// Without a deadline, it sees every folder.
    pub fn survey_until(&self, deadline: Option<Instant>, report: &mut Report) {
        SiteRules::survey(&self.settings, report);
        (self.settings.written).locate(report, |report| self.router.survey(deadline, report));
    }

    pub fn load(
        config: &Arc<SiteConfig>,
        metrics: &'static Metrics,
        report: &mut Report,
    ) -> Option<Self> {
        let settings = &config.settings;
        let router = Router::new(settings, config.has_tls, metrics, report);
        let accel_root = (settings.accel_redirect_root.as_ref())
            .and_then(|path| report.check(directory("ACCEL_REDIRECT_ROOT", path)));
        let error_pages =
            (settings.error_pages_dir.as_ref()).map(|path| ErrorPages::load(path, report));
        let cpus = config.sizing.cpus.count;
        let compression = Compression::new(&settings.compression, cpus, metrics);
        Some(Self {
            config: config.clone(),
            settings: settings.clone(),
            metrics,
            rules: SiteRules::new(settings, router.as_ref(), report),
            router: router?,
            static_files: StaticFiles::new(&settings.files, compression.clone(), metrics),
            compression,
            cache: (settings.has_page_cache()).then(|| PageCache::new(&settings.cache, metrics)),
            user: OnceLock::new(),
            error_pages: error_pages.unwrap_or_default(),
            accel_root: accel_root
                .map(|path| Root::new(path, Vec::new(), "keep it inside ACCEL_REDIRECT_ROOT")),
        })
    }
}
