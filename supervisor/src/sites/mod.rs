//! A site: everything that is read from the application's tree at the start and at each reload.

pub mod accel_redirect;

mod error_pages;
pub mod routing;
mod shares;

use std::sync::Arc;

use shm_proto::shared::Heap;

use crate::compression::Compression;
use crate::config::{Report, SiteConfig, SiteSettings};
use crate::pools::{GenerationHandle, Pool};
use crate::static_files::StaticFiles;
use crate::telemetry::metrics::Metrics;
use error_pages::ErrorPages;
use routing::{Root, Router, directory};
pub use shares::Shares;

pub struct Site {
    pub config: Arc<SiteConfig>,
    pub settings: SiteSettings,
    pub metrics: &'static Metrics,
    pub router: Router,
    pub static_files: StaticFiles,
    pub compression: Compression,
    pub error_pages: ErrorPages,
    pub accel_root: Option<Root>,
}

/// A site together with the workers that run its scripts, so that no request mixes two deploys.
pub struct Release {
    pub site: Arc<Site>,
    pub shares: Shares,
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
    /// Call it as the serving user.
    pub fn survey(&self, report: &mut Report) {
        (self.settings.written).locate(report, |report| self.router.survey(report));
    }

    pub fn load(
        config: &Arc<SiteConfig>,
        metrics: &'static Metrics,
        report: &mut Report,
    ) -> Option<Self> {
        let settings = &config.settings;
        let router = Router::new(settings, metrics, report);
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
            router: router?,
            static_files: StaticFiles::new(&settings.files, compression.clone(), metrics),
            compression,
            error_pages: error_pages.unwrap_or_default(),
            accel_root: accel_root
                .map(|path| Root::new(path, Vec::new(), "keep it inside ACCEL_REDIRECT_ROOT")),
        })
    }
}
