//! Starts a new generation beside the old one, and moves the traffic over once it has booted.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::sync::Notify;

use super::connection::Shared;
use super::systemd;
use crate::config::{Report, Variables};
use crate::disk::off_loop;
use crate::http::Site;
use crate::metrics::METRICS;
use crate::pool::Pool;
use crate::tls;

/// A boot that hangs must not hold up every later reload.
const BOOT_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) struct Reloader {
    pub(super) shared: Arc<Shared>,
    pub(super) variables: Arc<Variables>,
    pub(super) tls: Option<Arc<tls::Source>>,
    /// Any number of requests during a reload cause one more.
    pub(super) requested: Arc<Notify>,
}

impl Reloader {
    pub(super) async fn run(self) {
        let pool = self.shared.pool.as_deref();
        loop {
            tokio::select! {
                () = self.requested.notified() => self.reload().await,
                Some(()) = futures_util::future::OptionFuture::from(pool.map(Pool::replacement_needed)) => {
                    while let Err(error) = self.switch_to(self.shared.handler.site()).await {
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
        METRICS.reloads_total.at(usize::from(result.is_err())).inc();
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
            Ok(acceptor) => self.shared.tls.store(Some(Arc::new(acceptor))),
            Err(error) => {
                tracing::error!("Cannot reload the TLS certificate, keeping the old one: {error}")
            }
        }
    }

    async fn load_site(&self) -> Result<Arc<Site>> {
        let variables = self.variables.clone();
        let load = move || {
            let mut report = Report::default();
            let site = Site::load(&variables, &mut report);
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

    async fn switch_to(&self, site: Arc<Site>) -> Result<()> {
        let Some(pool) = &self.shared.pool else {
            self.shared.handler.switch_to(site, None);
            return Ok(());
        };
        let boot = tokio::time::timeout(BOOT_TIMEOUT, pool.boot(&site.router));
        let entrance = boot.await.context("PHP did not finish starting")??;
        pool.drain_all_but(Some(&entrance));
        self.shared.handler.switch_to(site, Some(entrance));
        Ok(())
    }
}
