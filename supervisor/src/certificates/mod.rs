//! A certificate for each host: from the operator's files, or from an authority by ACME.

mod account;
mod authority;
mod backoff;
mod challenges;
mod files;
mod plan;
mod renewal;
mod resolver;
mod store;
mod transport;

use std::collections::HashMap;
use std::sync::Arc;

use arc_swap::{ArcSwap, ArcSwapOption};
use quinn::crypto::rustls::QuicServerConfig;
use tokio::sync::{Mutex, Notify};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use crate::config::Config;
use crate::launcher::Launcher;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::site_label::{self, Label};
use crate::tls::{self, Certificate};
use authority::Authority;
use files::KeyFiles;
pub use plan::CertificatePlan;
use plan::{AcmePlan, PlannedHost, Supplier};
use renewal::Renewal;
use resolver::{HostTable, Resolver};

/// The certificate that a supplier has given last.
type Current = ArcSwapOption<Certificate>;

pub struct Certificates {
    pub acceptor: TlsAcceptor,
    pub for_quic: Arc<QuicServerConfig>,
    resolver: Arc<Resolver>,
    upkeep: Mutex<Upkeep>,
    launcher: Launcher,
    metrics: &'static Metrics,
}

/// What goes on across reloads, so that none interrupts an order.
#[derive(Default)]
struct Upkeep {
    authority: Option<Arc<Authority>>,
    keepers: HashMap<Supplier, Keeper>,
}

/// The task that keeps one supplier's certificate current.
#[derive(Default)]
struct Keeper {
    served: Arc<Current>,
    reloaded: Arc<Notify>,
    task: Option<AbortOnDropHandle<()>>,
}

impl Certificates {
    /// It has none until a plan is applied.
    pub fn new(
        config: &Config,
        launcher: Launcher,
        metrics: &'static Metrics,
    ) -> anyhow::Result<Self> {
        let resolver = Arc::new(Resolver {
            table: ArcSwap::from_pointee(HostTable::new(Vec::new(), None)),
            challenges: Arc::default(),
        });
        Ok(Self {
            acceptor: tls::acceptor(resolver.clone(), config.listener.tls.tls_min_version)?,
            for_quic: tls::for_quic(resolver.clone())?,
            resolver,
            upkeep: Mutex::default(),
            launcher,
            metrics,
        })
    }

    /// Serves what the files and the store hold, and starts the orders. The listeners must be
    /// about to accept, since the authority will connect to them.
    pub async fn apply(&self, mut plan: CertificatePlan, https_port: Option<u16>) {
        let mut upkeep = self.upkeep.lock().await;
        let redirect_port = https_port.filter(|_| plan.acme.is_some());
        self.choose_authority(&mut upkeep, plan.acme);
        let Upkeep { authority, keepers } = &mut *upkeep;
        let mut previous = std::mem::take(keepers);
        let mut hosts = Vec::new();
        for host in plan.hosts {
            let Some(supplier) = host.supplier.clone() else {
                hosts.push((host, None));
                continue;
            };
            let keeper = (keepers.entry(supplier.clone()))
                .or_insert_with(|| previous.remove(&supplier).unwrap_or_default());
            let site = self.metrics_of(&host).site;
            match (supplier, &authority) {
                (Supplier::Files(files), _) => {
                    // The watch starts anew, since the files may have changed since they were read.
                    if let Some(loaded) = plan.pairs.remove(&files) {
                        site_label::within(site, || files.serve(loaded, &keeper.served));
                        keeper.start(
                            site,
                            files.watch(self.launcher.clone(), keeper.served.clone()),
                        );
                    }
                }
                (Supplier::Acme(name), Some(authority)) if keeper.task.is_none() => {
                    let renewal = Renewal::new(name, authority.clone(), keeper.served.clone());
                    let renewal = site_label::during(site, renewal).await;
                    keeper.start(site, renewal.run(keeper.reloaded.clone()));
                }
                (Supplier::Acme(_), _) => keeper.reloaded.notify_one(),
            }
            hosts.push((host, Some(keeper.served.clone())));
        }
        (self.resolver.table).store(HostTable::new(hosts, redirect_port).into());
    }

    /// Ends the orders and the watching, which need the launcher.
    pub async fn stop(&self) {
        self.upkeep.lock().await.keepers.clear();
    }

    /// Under new settings every renewal starts afresh. The old certificates serve meanwhile.
    fn choose_authority(&self, upkeep: &mut Upkeep, plan: Option<AcmePlan>) {
        if (upkeep.authority.as_ref().zip(plan.as_ref()))
            .is_some_and(|(it, new)| it.plan.is_same_as(new))
        {
            return;
        }
        let start = |plan| Authority::new(plan, &self.launcher, self.resolver.challenges.clone());
        upkeep.authority = plan.map(start).map(Arc::new);
        for (supplier, keeper) in &mut upkeep.keepers {
            keeper
                .task
                .take_if(|_| matches!(supplier, Supplier::Acme(_)));
        }
    }

    /// The body that answers the HTTP-01 challenge with this token.
    pub fn challenge_answer(&self, token: &str) -> Option<String> {
        self.resolver.challenges.http_answer(token)
    }

    /// The port of the TLS listener, if plain HTTP for the host is to be redirected there.
    pub fn redirect_port<'a>(&self, host: impl FnOnce() -> &'a str) -> Option<u16> {
        let table = self.resolver.table.load();
        (table.redirect_port).filter(|_| table.find(host()).is_some())
    }

    /// A host that should have a certificate and has none shows 0.
    pub fn set_gauges(&self) {
        let gauges = |host| {
            let metrics = self.metrics_of(host);
            [
                &metrics.certificate_expiry_timestamp_seconds,
                &metrics.certificate_lifetime_seconds,
            ]
        };
        let table = self.resolver.table.load();
        (table.hosts.iter().flat_map(|(host, _)| gauges(host))).for_each(|gauge| gauge.reset());
        for (host, served) in &table.hosts {
            let Some(served) = served else { continue };
            let values = served.load().as_ref().map_or([0; 2], |it| {
                [backoff::unix_seconds(it.expires), it.lifetime().as_secs()]
            });
            for (gauge, value) in gauges(host).iter().zip(values) {
                gauge.with_label_values(&[&host.name]).set(value as f64);
            }
        }
    }

    fn metrics_of(&self, host: &PlannedHost) -> &'static Metrics {
        (host.site.as_ref()).map_or(self.metrics, |site| self.metrics.of_site(site))
    }

    fn serves(&self, files: &KeyFiles) -> bool {
        (self.resolver.table.load().hosts.iter())
            .any(|(host, _)| matches!(&host.supplier, Some(Supplier::Files(it)) if it == files))
    }
}

impl Keeper {
    fn start(&mut self, site: Label, work: impl Future<Output = ()> + Send + 'static) {
        let task = tokio::spawn(site_label::during(site, work));
        self.task = Some(AbortOnDropHandle::new(task));
    }
}
