//! Reads the configuration again and boots what it describes beside what is running. Only when all
//! of it is ready does the traffic move over.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::sync::{Notify, mpsc};

use super::hosting::{self, Hosting};
use super::ports::{Planned, Ports};
use super::{prepare, systemd};
use crate::admin::Admin;
use crate::admin::control::{ControlReply, ReloadOrder};
use crate::certificates::CertificatePlan;
use crate::config::{Config, ConfigFile, Report, Settings};
use crate::disk::off_loop;
use crate::launcher::Launcher;
use crate::listeners::Listener;
use crate::pipeline::Sites;
use crate::sites::{Release, Site};
use crate::telemetry::site_label;

const RETRY_PAUSE: Duration = Duration::from_secs(5);

pub(super) struct Reloader<'a> {
    pub(super) admin: &'a Admin,
    pub(super) listener: Arc<Listener>,
    pub(super) hosting: &'a Hosting,
    pub(super) ports: Ports,
    /// What is running.
    pub(super) config: Arc<Config>,
    /// Any number of requests during a reload cause one more.
    pub(super) requested: Arc<Notify>,
}

impl Reloader<'_> {
    pub(super) async fn boot_first(
        &mut self,
        ports: Vec<Planned>,
        certificates: CertificatePlan,
    ) -> Result<()> {
        let sites = hosting::boot(self.sites().all().to_vec(), true).await?;
        self.certify(certificates, &ports).await;
        self.serve(sites);
        self.listen(ports).await;
        Ok(())
    }

    pub(super) async fn run(&mut self, mut orders: mpsc::UnboundedReceiver<ReloadOrder>) {
        let mut replacing = None;
        loop {
            let order = tokio::select! {
                () = self.requested.notified() => None,
                Some(order) = orders.recv() => Some(order),
                // It gives way, so that one site's hanging boot holds up no reload.
                () = self.keep_replacing(&mut replacing) => None,
            };
            let site = order.as_ref().and_then(|it| it.site.as_deref());
            let reply = self.reload(site).await;
            if let Some(order) = order {
                let _ = order.outcome.send(reply);
            }
        }
    }

    /// Never returns. `current` has the release whose replacement is under way, to take up again.
    async fn keep_replacing(&self, current: &mut Option<Arc<Release>>) {
        loop {
            let is_served =
                |it: &Arc<Release>| self.sites().all().iter().any(|new| Arc::ptr_eq(it, new));
            if let Some(broken) = current.clone().filter(is_served) {
                self.replace(broken).await;
            }
            // Its generation drains only when nothing holds it.
            *current = None;
            *current = Some(next_broken(self.sites()).await);
        }
    }

    async fn reload(&mut self, only: Option<&str>) -> ControlReply {
        tracing::info!(site = only, "Reloading");
        systemd::reloading();
        let mut report = Report::default();
        let result = self.switch(only, &mut report).await;
        // After a failure, this ends the part that had booted.
        self.hosting.keep_only(&self.sites());
        report.log();
        let reloads = &self.admin.telemetry.metrics.reloads_total;
        reloads.at(usize::from(result.is_err())).inc();
        let error =
            (result.err()).map(|it| format!("Reload failed, the old workers keep serving: {it:#}"));
        match &error {
            None => tracing::info!(site = only, "Reload complete"),
            Some(error) => tracing::error!(site = only, "{error}"),
        }
        systemd::ready();
        ControlReply {
            text: "Reload complete".into(),
            warnings: [report.defects, report.warnings].concat(),
            error,
        }
    }

    async fn switch(&mut self, only: Option<&str>, report: &mut Report) -> Result<()> {
        let (config, loaded, certificates) = self.load(only, report).await?;
        let ports = self.ports.plan(&config, &self.hosting.launcher)?;
        let running = self.sites();
        let releases = config.sites.iter().map(|site| {
            let name = site.settings.name();
            let old = running.by_name(name);
            match loaded.iter().find(|it| it.settings.name() == name) {
                Some(site) => self
                    .hosting
                    .plan(&config, site.clone(), old.map(|it| &**it)),
                None => old
                    .cloned()
                    .ok_or_else(|| anyhow!("site {name} has not loaded")),
            }
        });
        let sites = hosting::boot(releases.collect::<Result<_>>()?, false).await?;
        super::raise_descriptor_limit(&config);
        self.config = config;
        self.certify(certificates, &ports).await;
        self.serve(sites);
        self.listen(ports).await;
        Ok(())
    }

    /// The new configuration, and those of its sites that are to be reloaded.
    async fn load(
        &self,
        only: Option<&str>,
        report: &mut Report,
    ) -> Result<(Arc<Config>, Vec<Arc<Site>>, CertificatePlan)> {
        let (old, metrics) = (self.config.clone(), self.admin.telemetry.metrics);
        let (only, launcher) = (only.map(str::to_owned), self.hosting.launcher.clone());
        let running = self.admin.pipeline.certificates.clone();
        let load = move || {
            let (mut report, mut sites) = (Report::default(), Vec::new());
            let config = reread(&old, &launcher, only.as_deref(), &mut report);
            if report.errors.is_empty() {
                launcher.check_users(&config, &mut report);
            }
            let is_wanted = |name: &str| only.as_ref().is_none_or(|only| only == name);
            for site in config
                .sites
                .iter()
                .filter(|it| is_wanted(it.settings.owner()))
            {
                sites.extend(prepare::load_site(&config, site, metrics, &mut report));
            }
            sites.iter().for_each(|site| site.survey(&mut report));
            let certificates = CertificatePlan::new(&config, Some(&running), &mut report);
            report.drop_repeats();
            Ok((config, sites, certificates, report))
        };
        let (config, sites, certificates, found) = off_loop(load).await?;
        report.append(found);
        report.take_errors()?;
        Ok((Arc::new(config), sites, certificates))
    }

    /// A new generation of the same release, for one that is beyond use.
    async fn replace(&self, broken: Arc<Release>) {
        let renew = |it: &Arc<Release>| match Arc::ptr_eq(it, &broken) {
            true => Arc::new(it.unbooted()),
            false => it.clone(),
        };
        let releases = self.sites().all().iter().map(renew).collect();
        match hosting::boot(releases, false).await {
            Ok(sites) => self.serve(sites),
            Err(error) => {
                let log = || tracing::error!("Cannot start a new generation: {error:#}");
                site_label::within(broken.site.metrics.site, log);
                let pool = broken.pool.clone();
                tokio::spawn(async move {
                    tokio::time::sleep(RETRY_PAUSE).await;
                    pool.inspect(|pool| pool.ask_for_replacement());
                });
            }
        }
    }

    fn sites(&self) -> Arc<Sites> {
        self.listener.pipeline.sites.load_full()
    }

    async fn certify(&self, plan: CertificatePlan, ports: &[Planned]) {
        let https_port = self.ports.first_tls_port(&self.config, ports);
        self.admin
            .pipeline
            .certificates
            .apply(plan, https_port)
            .await;
    }

    fn serve(&self, sites: Sites) {
        self.hosting.keep_only(&sites);
        sites.divide_cache(self.config.server.page_cache_bytes, &self.sites());
        self.listener.pipeline.sites.store(Arc::new(sites));
    }

    async fn listen(&mut self, ports: Vec<Planned>) {
        let opened = (self.ports.switch_to(&self.config, ports, &self.listener)).await;
        *self.admin.urls.lock() = self.ports.urls();
        let sites = self.sites();
        let php_version = (sites.all().iter().flat_map(|it| &it.generation))
            .map(|it| &it.engine.php_version)
            .next();
        for (addr, url) in opened {
            tracing::info!(addr, url, php_version, "Server listening");
        }
    }
}

/// Without a file there is nothing to read, since the environment cannot change.
fn reread(old: &Config, launcher: &Launcher, only: Option<&str>, report: &mut Report) -> Config {
    let file =
        (old.file.as_ref()).and_then(|path| report.check(ConfigFile::new(path, launcher.reread())));
    let new = file.map(|file| Config::resolve(Settings::load(Some(&file), report), report));
    let new = new.filter(|_| report.errors.is_empty());
    match (new, only) {
        (Some(new), None) => old.reloaded(new, report),
        (new, Some(name)) if report.errors.is_empty() => {
            old.with_site_of(new.as_ref().unwrap_or(old), name, report)
        }
        _ => old.clone(),
    }
}

async fn next_broken(sites: Arc<Sites>) -> Arc<Release> {
    let waits = sites.all().iter().filter_map(|release| {
        let pool = release.pool.as_ref()?;
        Some(async {
            pool.replacement_needed().await;
            release.clone()
        })
    });
    match FuturesUnordered::from_iter(waits).next().await {
        Some(broken) => broken,
        None => std::future::pending().await,
    }
}
