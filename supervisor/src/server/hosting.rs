//! Gives each site a pool and boots it, and ends the pools that no site uses any more.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use crate::background::Background;
use crate::config::{Config, Executor, SiteSettings};
use crate::launcher::Launcher;
use crate::pipeline::Sites;
use crate::pools::{Pool, create_heap};
use crate::sites::{Release, Shares, Site};
use crate::telemetry::metrics::Metrics;
use crate::topics::{Hubs, NewsOutbox};

/// A boot that hangs must not hold up every later reload.
const BOOT_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) struct Hosting {
    pub(super) launcher: Launcher,
    pub(super) background: Background,
    pub(super) hubs: Arc<Hubs>,
    shares: Shares,
    /// Every pool that may have processes, whether or not a site still uses it.
    pools: Arc<Mutex<Vec<Arc<Pool>>>>,
}

impl Hosting {
    pub(super) fn new(config: &Config, launcher: Launcher, metrics: &'static Metrics) -> Self {
        let mut hubs = Hubs::new(config.listener.max_connections);
        hubs.outbox = (config.server.cluster_redis_url.as_ref()).map(|_| NewsOutbox::new(metrics));
        Self {
            launcher,
            background: Background::new(config.server.drain_timeout_seconds),
            hubs: hubs.into(),
            shares: Shares::new(config, metrics),
            pools: Arc::default(),
        }
    }

    pub(super) fn pools(&self) -> Vec<Arc<Pool>> {
        self.pools.lock().clone()
    }

    /// A release that has not booted. It keeps what it can of the one that it is to replace.
    pub(super) fn plan(
        &self,
        config: &Config,
        site: Arc<Site>,
        old: Option<&Release>,
    ) -> Result<Arc<Release>> {
        let old = old.filter(|old| old.site.metrics.site == site.metrics.site);
        let pool = match old {
            Some(old) if !differ(&old.site.settings, &site.settings, |_| true) => old.pool.clone(),
            _ if site.settings.pool.executor == Executor::Stub => None,
            _ => Some(
                self.new_pool(config, &site, old)
                    .map_err(|it| blame(&site, it))?,
            ),
        };
        let new_shares = || self.shares.for_another_site(site.metrics);
        Ok(Arc::new(Release {
            shares: old.map_or_else(new_shares, |old| old.shares.clone()),
            hub: self.hubs.of_site(&site.settings, site.metrics),
            site,
            pool,
            generation: None,
        }))
    }

    fn new_pool(&self, config: &Config, site: &Site, old: Option<&Release>) -> Result<Arc<Pool>> {
        // Shared state stays, unless its layout changes or another user would get to read it.
        let resets = |key: &str| key.starts_with("shared_") || key == "user";
        let kept = old.filter(|old| !differ(&old.site.settings, &site.settings, resets));
        let heap = match kept.and_then(|old| old.pool.as_ref()) {
            Some(pool) => pool.heap.clone(),
            None => create_heap(&site.settings.shared)?.map(Arc::new),
        };
        let launcher = self.launcher.site(config, &site.config)?;
        let hub = self.hubs.of_site(&site.settings, site.metrics);
        let pool = Pool::new(
            &config.server,
            &site.config,
            launcher,
            heap,
            hub,
            site.metrics,
        )?;
        self.pools.lock().push(pool.clone());
        Ok(pool)
    }

    /// Ends whatever runs but for these sites: what they have replaced, or what has failed to
    /// replace them.
    pub(super) fn keep_only(&self, sites: &Sites) {
        self.shares.set_rivals(sites.are_rivals());
        (sites.all().iter().flat_map(|it| &it.generation)).for_each(|it| it.drain_others());
        (self.hubs).keep_only(
            sites
                .all()
                .iter()
                .map(|it| (&it.site.settings, it.site.metrics)),
        );
        self.background.follow(sites.all());
        for pool in self.pools() {
            if !sites.pools().any(|it| Arc::ptr_eq(it, &pool)) && pool.begin_to_retire() {
                let pools = self.pools.clone();
                tokio::spawn(async move {
                    pool.stop_when_drained().await;
                    pools.lock().retain(|it| !Arc::ptr_eq(it, &pool));
                });
            }
        }
    }
}

fn differ(old: &SiteSettings, new: &SiteSettings, matters: impl Fn(&str) -> bool) -> bool {
    old.written.differences(&new.written).any(matters)
}

fn blame(site: &Site, error: anyhow::Error) -> anyhow::Error {
    match site.metrics.site {
        Some(name) => anyhow!(
            site.settings
                .written
                .explain(&format!("site {name}: {error:#}"))
        ),
        None => error,
    }
}

/// Starts a generation for each release that has none. Fails as soon as one does.
pub(super) async fn boot(releases: Vec<Arc<Release>>, is_first: bool) -> Result<Sites> {
    // More at once would only make each slower, and sleeping sites all hold memory together.
    let at_once = releases
        .first()
        .map_or(1, |it| it.site.config.sizing.cpus.count * 4);
    let boots = stream::iter(releases.into_iter().enumerate()).map(|(place, release)| async move {
        let booted = boot_one(&release, is_first).await;
        booted
            .map(|it| (place, it))
            .map_err(|error| blame(&release.site, error))
    });
    let mut booted: Vec<_> = boots.buffer_unordered(at_once).try_collect().await?;
    booted.sort_by_key(|(place, _)| *place);
    Ok(Sites::new(booted.into_iter().map(|(_, it)| it).collect()))
}

async fn boot_one(release: &Arc<Release>, is_first: bool) -> Result<Arc<Release>> {
    let (Some(pool), None) = (&release.pool, &release.generation) else {
        return Ok(release.clone());
    };
    let router = &release.site.router;
    let boot = pool.boot(router.document_root(), router.bootstrap(), is_first);
    let generation = match is_first {
        true => boot.await?,
        false => (tokio::time::timeout(BOOT_TIMEOUT, boot).await)
            .context("PHP did not finish starting")??,
    };
    Ok(Arc::new(Release {
        generation: Some(generation),
        ..release.unbooted()
    }))
}
