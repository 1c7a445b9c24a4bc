//! Starts a new generation beside the old one, and moves the traffic over once it has booted.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::sync::Notify;

use super::systemd;
use crate::config::{Config, Report};
use crate::disk::off_loop;
use crate::listeners::Listener;
use crate::sites::{Release, Site};
use crate::telemetry::metrics::Metrics;
use crate::tls::CertificateSource;

/// A boot that hangs must not hold up every later reload.
const BOOT_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) struct Reloader<'a> {
    pub(super) listener: &'a Arc<Listener>,
    pub(super) config: &'a Arc<Config>,
    pub(super) tls: Option<Arc<CertificateSource>>,
    pub(super) metrics: &'static Metrics,
    /// Any number of requests during a reload cause one more.
    pub(super) requested: Arc<Notify>,
}

impl Reloader<'_> {
    /// Returns PHP's version, if the site has a pool.
    pub(super) async fn boot_first(&self) -> Result<Option<String>> {
        let release = self.boot(self.site()).await?;
        let version = (release.generation.as_ref()).map(|it| it.engine.php_version.clone());
        self.listener.pipeline.release.store(Arc::new(release));
        Ok(version)
    }

    pub(super) async fn run(&self) {
        loop {
            let pools = self.listener.pools.iter();
            let broken = pools.map(|pool| pool.replacement_needed());
            tokio::select! {
                () = self.requested.notified() => self.reload().await,
                Some(()) = async { FuturesUnordered::from_iter(broken).next().await } => {
                    while let Err(error) = self.switch_to(self.site()).await {
                        tracing::error!("Cannot start a new generation: {error:#}");
                        tokio::time::sleep(Duration::from_secs(5)).await;
                    }
                }
            }
        }
    }

    async fn reload(&self) {
        tracing::info!("Reloading");
        systemd::reloading();
        self.reload_tls().await;
        let result = async { self.switch_to(self.load_site().await?).await }.await;
        self.metrics
            .reloads_total
            .at(usize::from(result.is_err()))
            .inc();
        match result {
            Ok(()) => tracing::info!("Reload complete"),
            Err(error) => tracing::error!("Reload failed, the old workers keep serving: {error:#}"),
        }
        systemd::ready();
    }

    async fn reload_tls(&self) {
        let Some(source) = self.tls.clone() else {
            return;
        };
        match off_loop(move || source.load().map_err(std::io::Error::other)).await {
            Ok(acceptor) => self.listener.tls.store(Some(Arc::new(acceptor))),
            Err(error) => {
                tracing::error!("Cannot reload the TLS certificate, keeping the old one: {error}")
            }
        }
    }

    async fn load_site(&self) -> Result<Arc<Site>> {
        let (config, metrics) = (self.config.clone(), self.metrics);
        let load = move || {
            let mut report = Report::default();
            let site = Site::load(&config.sites[0], metrics, &mut report);
            site.iter().for_each(|site| site.router.survey(&mut report));
            Ok((site, report))
        };
        let (site, mut report) = off_loop(load).await?;
        let errors = std::mem::take(&mut report.errors);
        report.log();
        site.filter(|_| errors.is_empty())
            .map(Arc::new)
            .ok_or_else(|| anyhow!(errors.join("; ")))
    }

    fn site(&self) -> Arc<Site> {
        self.listener.pipeline.release.load().site.clone()
    }

    async fn boot(&self, site: Arc<Site>) -> Result<Release> {
        let (root, bootstrap) = (site.router.document_root(), site.router.bootstrap());
        let generation = match self.listener.pools.first() {
            Some(pool) => Some(pool.boot(root, bootstrap).await?),
            None => None,
        };
        Ok(Release { site, generation })
    }

    async fn switch_to(&self, site: Arc<Site>) -> Result<()> {
        let boot = tokio::time::timeout(BOOT_TIMEOUT, self.boot(site));
        let release = boot.await.context("PHP did not finish starting")??;
        release.generation.iter().for_each(|it| it.drain_others());
        self.listener.pipeline.release.store(Arc::new(release));
        Ok(())
    }
}
