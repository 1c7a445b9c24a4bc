//! The server's life: bind, give up root, start PHP, accept until a signal, drain.

mod activity;
mod connection;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::config::{self, Config};
use crate::http::Handler;
use crate::php::Executor;
use crate::pool::Pool;
use crate::privileges::Privileges;
use crate::worker_executable::WorkerExecutable;
use connection::{Protocols, Shared};

pub fn run(config: Config, privileges: &Privileges) -> Result<()> {
    config.sizing.log();
    let mut runtime = match config.sizing.tokio_workers {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let runtime = runtime
        .worker_threads(config.sizing.tokio_workers)
        .enable_all()
        .build()?;
    let served = runtime.block_on(serve(config, privileges));
    runtime.shutdown_background();
    served
}

fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    // The kernel lowers this to net.core.somaxconn.
    socket.listen(65535)
}

async fn serve(config: Config, privileges: &Privileges) -> Result<()> {
    let variables = &config.variables;
    let (wanted, drain_timeout) = (variables.listen_addr, variables.drain_timeout_seconds);
    let listener = bind(wanted).with_context(|| {
        format!("Cannot listen on LISTEN_ADDR={wanted}; choose a free port that this user may bind")
    })?;
    let addr = listener.local_addr()?;
    // Opened first, since the new user may be unable to reach it.
    let worker = match variables.executor {
        config::Executor::Stub => None,
        config::Executor::Sapi => Some(WorkerExecutable::open()?),
    };
    privileges.apply()?;
    let mut stop_signals = Vec::new();
    for kind in [
        SignalKind::terminate(),
        SignalKind::interrupt(),
        SignalKind::quit(),
    ] {
        stop_signals.push(signal(kind)?);
    }
    let mut stop = futures_util::future::select_all(
        stop_signals
            .iter_mut()
            .map(|signal| Box::pin(signal.recv())),
    );

    let (pool, keeper, engine) = match worker {
        None => (None, None, None),
        Some(worker) => tokio::select! {
            started = Pool::start(&config, worker) => started.map(|(pool, keeper, engine)| (Some(pool), Some(keeper), Some(engine)))?,
            _ = &mut stop => return Ok(()),
        },
    };
    let executor = Executor::new(pool.clone(), variables);
    let shared = Arc::new(Shared {
        protocols: Protocols::new(variables, &config.sizing),
        tls: config.tls.map(|tls| tls.acceptor),
        draining: CancellationToken::new(),
        handler: Handler::new(
            variables,
            &config.sizing,
            config.site,
            executor,
            engine.as_ref(),
        ),
    });
    let php_version = engine.map(|engine| engine.php_version);
    let scheme = if shared.tls.is_some() {
        "https"
    } else {
        "http"
    };
    tracing::info!(%addr, url = format!("{scheme}://{addr}/"), php_version, "Server listening");

    let connections = TaskTracker::new();
    let accepting = tokio::spawn(accept(listener, shared.clone(), connections.clone()));
    stop.await;
    tracing::info!("Received shutdown signal, draining connections");
    accepting.abort();
    shared.draining.cancel();
    connections.close();
    let drained = async {
        connections.wait().await;
        // Scripts may still be at work after an early response.
        while pool.as_ref().is_some_and(|pool| !pool.is_idle()) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    match tokio::time::timeout(drain_timeout, drained).await {
        Ok(()) => tracing::info!("All connections drained"),
        Err(_) => tracing::warn!(
            remaining_connections = connections.len(),
            "Drain timeout reached, cancelling in-flight requests"
        ),
    }
    if let Some(keeper) = keeper {
        keeper.stop().await;
    }
    tracing::info!("Server stopped");
    Ok(())
}

async fn accept(listener: TcpListener, shared: Arc<Shared>, connections: TaskTracker) {
    loop {
        match listener.accept().await {
            Ok((stream, address)) => {
                _ = connections.spawn(connection::serve(shared.clone(), stream, address))
            }
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                // Most likely out of descriptors, which only time can cure.
                tracing::error!(%error, "Cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}
