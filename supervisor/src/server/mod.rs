//! The server's life: bind, give up root, start PHP, serve and reload until a signal, drain.

mod drain;
mod prepare;
mod reload;
mod systemd;
mod watch_paths;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::{Context, Result};
use arc_swap::ArcSwapOption;
use futures_util::future::select_all;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::admin::Admin;
use crate::children;
use crate::config::{Executor, Report};
use crate::launcher::Launcher;
use crate::listeners::{self, Connections, Listener, Protocols, tcp};
use crate::pipeline::Pipeline;
use crate::pools::{Pool, create_heap};
use crate::privileges::Privileges;
use crate::telemetry::Telemetry;
use crate::telemetry::profiler::Profiler;
use crate::telemetry::traces::Exporter;
use crate::tls::Tls;
pub use prepare::Prepared;
use reload::Reloader;

pub fn run(prepared: Prepared, privileges: &Privileges) -> Result<()> {
    let activated = systemd::activated_listener().context("Cannot take the socket from systemd")?;
    prepared.config.sites[0].sizing.log();
    raise_descriptor_limit(prepared.config.listener.max_connections);
    let threads = prepared.config.sites[0].sizing.tokio_workers;
    let mut runtime = match threads {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let runtime = runtime.worker_threads(threads).enable_all().build()?;
    let served = runtime.block_on(start(prepared, activated, privileges));
    runtime.shutdown_background();
    served
}

/// A connection may need a file or a spool beside its socket.
fn raise_descriptor_limit(max_connections: usize) {
    let wanted = max_connections as u64 * 2 + 1024;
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
    is_activated: bool,
    public: TcpListener,
    internal: Option<TcpListener>,
}

/// Does what needs root, gives it up, and ends every child process after `serve`.
async fn start(
    mut prepared: Prepared,
    activated: Option<std::net::TcpListener>,
    privileges: &Privileges,
) -> Result<()> {
    let (config, metrics) = (prepared.config, prepared.metrics);
    children::start_reaping()?;
    let launcher = Launcher::start(&config, privileges)?;
    let internal_addr = config.server.admin.internal_addr;
    let inputs = Inputs {
        stop: Signals::new(&[libc::SIGTERM, libc::SIGINT, libc::SIGQUIT])?,
        reload: Signals::new(&[libc::SIGHUP, libc::SIGUSR2])?,
        is_activated: activated.is_some(),
        public: match activated {
            Some(it) => (it.set_nonblocking(true)).and_then(|()| TcpListener::from_std(it))?,
            None => tcp::bind("LISTEN_ADDR", config.listener.listen_addr)?,
        },
        internal: (internal_addr.map(|it| tcp::bind("INTERNAL_ADDR", it))).transpose()?,
    };
    tokio::spawn(crate::allocator::keep_releasing());
    // PHP runs as the same user, and could otherwise read keys and the environment through /proc.
    let has_keys = prepared.tls.is_some() || prepared.collector.is_some();
    if has_keys || config.sites[0].environment.withholds_secrets() {
        nix::sys::prctl::set_dumpable(false)?;
    }
    (prepared.tls.iter_mut()).for_each(|tls| tls.source.launcher = launcher.clone());
    let site_launcher = (config.sites[0].settings.pool.executor == Executor::Sapi)
        .then(|| launcher.site(&config, &config.sites[0]))
        .transpose()?;
    privileges.apply()?;
    let mut report = Report::default();
    prepared.site.router.survey(&mut report);
    report.log();

    let (traces, listen) = (&config.server.traces, inputs.public.local_addr()?);
    let start_exporter = |to| Exporter::start(traces, to, listen, metrics).map(Arc::new);
    let telemetry = Telemetry {
        metrics,
        exporter: prepared.collector.map(start_exporter).transpose()?,
        profiler: Profiler::start(&config.server.profiler, prepared.destination, metrics)?,
    };
    let start_pool = |it| {
        Pool::new(
            &config.server,
            &config.sites[0],
            it,
            create_heap(&config.sites[0].settings.shared)?,
            metrics,
        )
    };
    let admin = Arc::new(Admin {
        pools: site_launcher
            .into_iter()
            .map(start_pool)
            .collect::<Result<_, _>>()?,
        pipeline: Arc::new(Pipeline::new(&config, prepared.site, &telemetry)),
        config,
        telemetry,
        started: Instant::now(),
        draining: false.into(),
    });
    let served = serve(&admin, inputs, prepared.tls).await;
    for pool in &admin.pools {
        pool.stop().await;
    }
    admin.telemetry.stop().await;
    (served.and(launcher.stop().await)).inspect(|()| tracing::info!("Server stopped"))
}

async fn serve(admin: &Arc<Admin>, mut inputs: Inputs, tls: Option<Tls>) -> Result<()> {
    let (config, metrics) = (&admin.config, admin.telemetry.metrics);
    if let Some(listener) = inputs.internal.take() {
        tracing::info!(addr = %listener.local_addr()?, "Internal server listening");
        tokio::spawn(admin.clone().serve(listener));
    }
    tokio::spawn(systemd::feed_watchdog());
    let scheme = if tls.is_some() { "https" } else { "http" };
    let (source, acceptor) = (tls.map(|it| (Arc::new(it.source), Arc::new(it.acceptor)))).unzip();
    let listener = Arc::new(Listener {
        protocols: Protocols::new(&config.listener, &config.sites[0].sizing),
        tls: ArcSwapOption::new(acceptor),
        connections: Connections::new(config.listener.max_connections, metrics),
        pipeline: admin.pipeline.clone(),
        pools: admin.pools.clone(),
    });
    let reloader = Reloader {
        listener: &listener,
        config,
        tls: source,
        metrics,
        requested: Arc::default(),
    };
    let write_reports = admin.pools.iter().find_map(|pool| pool.write_reports());
    let watch = |paths| watch_paths::watch(paths, write_reports, reloader.requested.clone());
    let _watcher = (config.server.watch_paths.as_deref().map(watch)).transpose()?;

    let php_version = tokio::select! {
        booted = reloader.boot_first() => booted?,
        () = inputs.stop.next() => return Ok(()),
    };
    let addr = inputs.public.local_addr()?;
    tracing::info!(%addr, url = format!("{scheme}://{addr}/"), php_version, "Server listening");
    systemd::ready();
    accept_until_stopped(inputs, reloader, admin).await;
    drain::drain(&listener, config.server.drain_timeout_seconds).await;
    Ok(())
}

async fn accept_until_stopped(mut inputs: Inputs, reloader: Reloader<'_>, admin: &Admin) {
    let listener = reloader.listener;
    let accepting = async {
        loop {
            listeners::spawn(listener, tcp::accept(&inputs.public).await);
            listener.connections.keep_pace().await;
        }
    };
    let forwarding_signals = async {
        loop {
            inputs.reload.next().await;
            reloader.requested.notify_one();
        }
    };
    let serving = async {
        tokio::select! {
            () = inputs.stop.next() => {}
            () = forwarding_signals => {}
            () = reloader.run() => {}
        }
        admin.draining.store(true, Relaxed);
        tracing::info!("Received shutdown signal, draining connections");
        systemd::stopping();
        tokio::time::sleep(admin.config.server.drain_delay_seconds).await;
    };
    tokio::select! {
        () = serving => {}
        () = accepting => {}
    }
    // systemd keeps its socket open, and the next server takes over the backlog.
    if !inputs.is_activated {
        (tcp::close(inputs.public).into_iter()).for_each(|it| listeners::spawn(listener, it));
    }
}
