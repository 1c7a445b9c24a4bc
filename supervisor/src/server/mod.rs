//! The server's life: bind, give up root, start PHP, serve and reload until a signal, drain.

mod drain;
mod hosting;
mod ports;
mod prepare;
mod quic_ports;
mod reload;
mod systemd;
mod watch_paths;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::{Context, Result};
use futures_util::future::{OptionFuture, join_all, select_all};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{Notify, mpsc};

use crate::admin::Admin;
use crate::admin::control::ControlSocket;
use crate::admin::site_socket::SiteSocket;
use crate::certificates::{CertificatePlan, Certificates};
use crate::children;
use crate::cluster::Cluster;
use crate::config::{Address, Config, Report};
use crate::launcher::Launcher;
use crate::listeners::{Connections, Listener, Protocols};
use crate::pipeline::{Pipeline, Sites};
use crate::privileges::Privileges;
use crate::telemetry::Telemetry;
use crate::telemetry::profiler::Profiler;
use crate::telemetry::traces::Exporter;
use hosting::Hosting;
use ports::{Planned, Ports};
pub use prepare::Prepared;
use reload::Reloader;

pub fn run(prepared: Prepared, privileges: &Privileges) -> Result<()> {
    let activated = systemd::activated_sockets().context("Cannot take the sockets from systemd")?;
    prepared.config.sites[0].sizing.log();
    raise_descriptor_limit(&prepared.config);
    let threads = prepared.config.sites[0].sizing.tokio_workers;
    let mut runtime = match threads {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let runtime = runtime.worker_threads(threads).enable_all().build()?;
    let served = runtime.block_on(start(prepared, Ports::new(activated), privileges));
    runtime.shutdown_background();
    served
}

/// A connection may need a file or a spool beside its socket, and each site needs some too.
fn raise_descriptor_limit(config: &Config) {
    let max_connections = config.listener.max_connections;
    let wanted = max_connections as u64 * 2 + 992 + 32 * config.sites.len() as u64;
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE)
        && soft < wanted
    {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, wanted.min(hard), hard);
        if hard < max_connections as u64 {
            tracing::warn!(
                limit = hard,
                "The limit on open files is below MAX_CONNECTIONS; raise it"
            );
        }
    }
}

struct Signals(Vec<Signal>);

impl Signals {
    fn new(numbers: &[i32]) -> Result<Self> {
        let signals = numbers.iter().map(|&it| signal(SignalKind::from_raw(it)));
        Ok(Self(signals.collect::<Result<_, _>>()?))
    }

    async fn next(&mut self) {
        select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}

struct Inputs {
    stop: Signals,
    reload: Signals,
    ports: Ports,
    public: Vec<Planned>,
    control: ControlSocket,
    site_socket: SiteSocket,
    internal: Option<TcpListener>,
}

/// Does what needs root, gives it up, and ends every child process after `serve`.
async fn start(mut prepared: Prepared, ports: Ports, privileges: &Privileges) -> Result<()> {
    let (config, metrics) = (prepared.config, prepared.metrics);
    let internal_addr = config.server.admin.internal_addr;
    children::start_reaping()?;
    let launcher = Launcher::start(&config, privileges)?;
    let inputs = Inputs {
        stop: Signals::new(&[libc::SIGTERM, libc::SIGINT, libc::SIGQUIT])?,
        reload: Signals::new(&[libc::SIGHUP, libc::SIGUSR2])?,
        public: ports.plan(&config, &launcher)?,
        ports,
        control: ControlSocket::open(config.file.as_deref())
            .context("Cannot open the control socket")?,
        site_socket: SiteSocket::open(privileges).context("Cannot open the socket for scripts")?,
        internal: internal_addr.map(bind_internal).transpose()?,
    };
    let hosting = Hosting::new(&config, launcher.clone(), metrics);
    let releases = (prepared.sites.iter()).map(|site| hosting.plan(&config, site.clone(), None));
    let sites = Sites::new(releases.collect::<Result<_>>()?);
    tokio::spawn(crate::allocator::keep_releasing());
    // PHP runs as the same user, and could otherwise read keys and the environment through /proc.
    // A file may bring keys at a reload.
    let has_keys =
        prepared.certificates.has_keys() || config.file.is_some() || prepared.collector.is_some();
    if has_keys
        || config
            .sites
            .iter()
            .any(|it| it.environment.withholds_secrets())
    {
        nix::sys::prctl::set_dumpable(false)?;
    }
    privileges.apply()?;
    let mut report = Report::default();
    (prepared.sites.drain(..)).for_each(|site| site.survey(&mut report));
    report.log();

    let listen = inputs.public.iter().find_map(Planned::address);
    let (traces, listen) = (
        &config.server.traces,
        listen.unwrap_or(config.listener.listen_addr),
    );
    let start_exporter = |to| Exporter::start(traces, to, listen, metrics).map(Arc::new);
    let telemetry = Telemetry {
        metrics,
        exporter: prepared.collector.map(start_exporter).transpose()?,
        profiler: Profiler::start(&config.server.profiler, prepared.destination, metrics)?,
    };
    let certificates = Certificates::new(&config, launcher.clone(), metrics)?;
    let admin = Arc::new(Admin {
        pipeline: Arc::new(Pipeline::new(&config, sites, certificates, &telemetry)),
        urls: Default::default(),
        config,
        telemetry,
        started: Instant::now(),
        draining: false.into(),
    });
    let cluster = Cluster::join(
        &admin.config.server,
        &hosting.hubs,
        &admin.pipeline,
        metrics,
    )?;
    let served = serve(&admin, &hosting, inputs, prepared.certificates).await;
    admin.pipeline.certificates.stop().await;
    join_all(hosting.pools().iter().map(|pool| pool.stop())).await;
    hosting.background.stop().await;
    // Only now, since scripts publish and purge up to their end.
    OptionFuture::from(cluster.map(Cluster::leave)).await;
    admin.telemetry.stop().await;
    (served.and(launcher.stop().await)).inspect(|()| tracing::info!("Server stopped"))
}

fn bind_internal(address: SocketAddr) -> Result<TcpListener> {
    let socket = Launcher::default().bind(&Address::Tcp(address), false);
    let listener = socket.and_then(|it| TcpListener::from_std(it.into()));
    listener.with_context(|| {
        format!(
            "Cannot listen on INTERNAL_ADDR={address}; choose a free port that this user may bind"
        )
    })
}

async fn serve(
    admin: &Arc<Admin>,
    hosting: &Hosting,
    mut inputs: Inputs,
    certificates: CertificatePlan,
) -> Result<()> {
    let (config, metrics) = (&admin.config, admin.telemetry.metrics);
    if let Some(listener) = inputs.internal {
        tracing::info!(addr = %listener.local_addr()?, "Internal server listening");
        tokio::spawn(admin.clone().serve(listener));
    }
    let (order, orders) = mpsc::unbounded_channel();
    tokio::spawn(inputs.control.serve(admin.clone(), order));
    tokio::spawn(inputs.site_socket.serve(admin.clone()));
    tokio::spawn(systemd::feed_watchdog());
    let listener = Arc::new(Listener {
        protocols: Protocols::new(config),
        connections: Connections::new(config.listener.max_connections, metrics),
        pipeline: admin.pipeline.clone(),
    });
    let requested = Arc::<Notify>::default();
    let mut reloader = Reloader {
        admin,
        listener: listener.clone(),
        hosting,
        ports: inputs.ports,
        config: config.clone(),
        requested: requested.clone(),
    };
    let watch = |paths| watch_paths::watch(paths, requested.clone());
    let _watcher = (config.server.watch_paths.as_deref().map(watch)).transpose()?;

    tokio::select! {
        booted = reloader.boot_first(inputs.public, certificates) => booted?,
        () = inputs.stop.next() => return Ok(()),
    }
    systemd::ready();
    let forwarding_signals = async {
        loop {
            inputs.reload.next().await;
            requested.notify_one();
        }
    };
    tokio::select! {
        () = inputs.stop.next() => {}
        () = forwarding_signals => {}
        () = reloader.run(orders) => {}
    }
    admin.draining.store(true, Relaxed);
    tracing::info!("Received shutdown signal, draining connections");
    systemd::stopping();
    tokio::time::sleep(config.server.drain_delay_seconds).await;
    hosting.background.tell_to_end();
    reloader.ports.close().await;
    hosting.hubs.shut_down();
    drain::drain(
        &listener,
        &hosting.pools(),
        config.server.drain_timeout_seconds,
    )
    .await;
    Ok(())
}
