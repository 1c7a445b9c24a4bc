//! The server's life: bind, give up root, start PHP, serve and reload until a signal, drain.

mod activity;
mod connection;
mod drain;
pub mod listener;
mod loose_targets;
mod permits;
mod reload;
mod systemd;
mod watch_paths;
mod watched;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result};
use arc_swap::ArcSwapOption;
use futures_util::future::select_all;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::Notify;

use crate::children;
use crate::config::{Config, Executor, Report, Variables};
use crate::http::Handler;
use crate::internal::Internal;
use crate::pool::Pool;
use crate::privileges::Privileges;
use crate::profiler::Profiler;
use crate::recording::Consumers;
use crate::traces::Exporter;
use crate::worker_executable::WorkerExecutable;
use connection::{Protocols, Shared};
use permits::Connections;
use reload::Reloader;

pub fn run(config: Config, privileges: &Privileges) -> Result<()> {
    let activated = systemd::activated_listener().context("Cannot take the socket from systemd")?;
    config.sizing.log();
    raise_descriptor_limit(config.variables.max_connections);
    let mut runtime = match config.sizing.tokio_workers {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let runtime = runtime
        .worker_threads(config.sizing.tokio_workers)
        .enable_all()
        .build()?;
    let served = runtime.block_on(start(config, activated, privileges));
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
    fn new(kinds: &[SignalKind]) -> Result<Self> {
        Ok(Self(
            kinds
                .iter()
                .map(|&kind| signal(kind))
                .collect::<Result<_, _>>()?,
        ))
    }

    async fn next(&mut self) {
        select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}

/// Does what needs root, gives it up, and ends every child process after `serve`.
async fn start(
    mut config: Config,
    activated: Option<std::net::TcpListener>,
    privileges: &Privileges,
) -> Result<()> {
    let stop = Signals::new(&[
        SignalKind::terminate(),
        SignalKind::interrupt(),
        SignalKind::quit(),
    ])?;
    let reload = Signals::new(&[SignalKind::hangup(), SignalKind::user_defined2()])?;
    let variables = &config.variables;
    let is_activated = activated.is_some();
    let public = match activated {
        Some(listener) => listener
            .set_nonblocking(true)
            .and_then(|()| TcpListener::from_std(listener))?,
        None => listener::bind("LISTEN_ADDR", variables.listen_addr)?,
    };
    let internal = (variables
        .internal_addr
        .map(|address| listener::bind("INTERNAL_ADDR", address)))
    .transpose()?;
    let executable = (variables.executor == Executor::Sapi)
        .then(|| WorkerExecutable::open(config.environment.clone()))
        .transpose()?;
    children::start_reaping()?;
    tokio::spawn(crate::allocator::keep_releasing());
    // PHP runs as the same user, and could otherwise read keys and the environment through /proc.
    if config.tls.is_some() || config.collector.is_some() || config.environment.withholds_secrets()
    {
        nix::sys::prctl::set_dumpable(false)?;
    }
    let tls_reader = (config.tls.as_mut().filter(|_| privileges.will_drop()))
        .map(|tls| tls.source.keep_root_access())
        .transpose()?;
    privileges.apply()?;
    let mut report = Report::default();
    config.site.router.survey(&mut report);
    report.log();

    let listen = public.local_addr()?;
    let start_exporter = |collector| Exporter::start(variables, collector, listen).map(Arc::new);
    let exporter = config.collector.take().map(start_exporter).transpose()?;
    let profiler = Profiler::start(variables, config.profile_destination.take())?;
    let pool = (executable.map(|executable| Pool::new(variables, &config.sizing, executable)))
        .transpose()?;
    let inputs = Inputs {
        public,
        is_activated,
        internal,
        stop,
        reload,
    };
    let served = serve(
        config,
        inputs,
        pool.clone(),
        exporter.clone(),
        profiler.clone(),
    )
    .await;
    if let Some(pool) = pool {
        pool.stop().await;
    }
    if let Some(exporter) = exporter {
        exporter.stop().await;
    }
    if let Some(profiler) = profiler {
        profiler.stop().await;
    }
    if let Some(reader) = tls_reader {
        reader.finish().await;
    }
    served.inspect(|()| tracing::info!("Server stopped"))
}

struct Inputs {
    public: TcpListener,
    is_activated: bool,
    internal: Option<TcpListener>,
    stop: Signals,
    reload: Signals,
}

async fn serve(
    config: Config,
    mut inputs: Inputs,
    pool: Option<Arc<Pool>>,
    exporter: Option<Arc<Exporter>>,
    profiler: Option<Arc<Profiler>>,
) -> Result<()> {
    let Config {
        variables,
        sizing,
        site,
        tls,
        ..
    } = config;
    let (variables, site) = (Arc::new(variables), Arc::new(site));
    let (tls_source, acceptor) = tls
        .map(|tls| (Arc::new(tls.source), Arc::new(tls.acceptor)))
        .unzip();
    let consumers: Consumers = (exporter.iter().map(|it| it.clone() as _))
        .chain(profiler.iter().map(|it| it.clone() as _))
        .collect();
    let handler = Arc::new(Handler::new(&variables, &sizing, site.clone(), consumers));
    let internal = Arc::new(Internal::new(
        variables.clone(),
        sizing.clone(),
        handler.clone(),
        pool.clone(),
        exporter,
        profiler,
    ));
    if let Some(listener) = inputs.internal.take() {
        tracing::info!(addr = %listener.local_addr()?, "Internal server listening");
        tokio::spawn(internal.clone().serve(listener));
    }
    tokio::spawn(systemd::feed_watchdog());

    let requested = Arc::new(Notify::new());
    let write_reports = pool.as_ref().and_then(|pool| pool.write_reports());
    let _watcher = (variables
        .watch_paths
        .as_ref()
        .map(|paths| watch_paths::watch(paths, write_reports, requested.clone())))
    .transpose()?;
    let mut php_version = None;
    if let Some(pool) = &pool {
        let entrance = tokio::select! {
            booted = pool.boot(&site.router) => booted?,
            () = inputs.stop.next() => return Ok(()),
        };
        php_version = Some(entrance.engine.php_version.clone());
        handler.switch_to(site, Some(entrance));
    }
    let (addr, scheme) = (
        inputs.public.local_addr()?,
        if acceptor.is_some() { "https" } else { "http" },
    );
    let shared = Arc::new(Shared {
        protocols: Protocols::new(&variables, &sizing),
        tls: ArcSwapOption::new(acceptor),
        connections: Connections::new(variables.max_connections),
        handler,
        pool,
    });
    tracing::info!(%addr, url = format!("{scheme}://{addr}/"), php_version, "Server listening");
    systemd::ready();

    let reloader = Reloader {
        shared: shared.clone(),
        variables: variables.clone(),
        tls: tls_source,
        requested,
    };
    accept_until_stopped(inputs, &shared, reloader, &internal, &variables).await;
    drain::drain(&shared, variables.drain_timeout_seconds).await;
    Ok(())
}

async fn accept_until_stopped(
    mut inputs: Inputs,
    shared: &Arc<Shared>,
    reloader: Reloader,
    internal: &Internal,
    variables: &Variables,
) {
    let requested = reloader.requested.clone();
    let accepting = async {
        loop {
            connection::spawn(shared, listener::accept(&inputs.public).await);
            shared.connections.keep_pace().await;
        }
    };
    let forwarding_signals = async {
        loop {
            inputs.reload.next().await;
            requested.notify_one();
        }
    };
    let serving = async {
        tokio::select! {
            () = inputs.stop.next() => {}
            () = forwarding_signals => {}
            () = reloader.run() => {}
        }
        internal.draining.store(true, Relaxed);
        tracing::info!("Received shutdown signal, draining connections");
        systemd::stopping();
        tokio::time::sleep(variables.drain_delay_seconds).await;
    };
    tokio::select! {
        () = serving => {}
        () = accepting => {}
    }
    // systemd keeps its socket open, and the next server takes over the backlog.
    if !inputs.is_activated {
        listener::close(inputs.public)
            .into_iter()
            .for_each(|accepted| connection::spawn(shared, accepted));
    }
}
