//! The public sockets. A reload keeps those that stay, so none of their connections is refused.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, anyhow};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::quic_ports::QuicPorts;
use super::systemd::Activated;
use crate::config::{Address, Config, Listen};
use crate::launcher::Launcher;
use crate::listeners::{self, Listener, Port, QuicSocket, Socket};

/// The sockets of one address. systemd may pass several under one name.
struct Bound {
    sockets: Vec<Socket>,
    is_activated: bool,
}

/// One of the configuration's listeners, ready to be switched to.
pub(super) struct Planned {
    listening: Listening,
    quic: Vec<Arc<QuicSocket>>,
}

enum Listening {
    /// With its place among those that are open.
    Kept(usize),
    New(Bound),
}

struct Open {
    listen: Listen,
    port: Arc<Port>,
    /// For each socket, with the port that it really has.
    addresses: Vec<String>,
    stop: CancellationToken,
    tasks: Vec<JoinHandle<()>>,
    /// HTTP/3 is served while these are held.
    quic: Vec<DropGuard>,
}

pub(super) struct Ports {
    activated: Vec<Activated>,
    quic: QuicPorts,
    open: Vec<Open>,
}

impl Planned {
    pub(super) fn address(&self) -> Option<SocketAddr> {
        match &self.listening {
            Listening::Kept(_) => None,
            Listening::New(bound) => bound.sockets.iter().find_map(Socket::address),
        }
    }
}

impl Ports {
    pub(super) fn new(mut activated: Vec<Activated>) -> Self {
        Self {
            quic: QuicPorts::new(&mut activated),
            activated,
            open: Vec::new(),
        }
    }

    /// Opens what is not open yet. Nothing changes until `switch_to`.
    pub(super) fn plan(&self, config: &Config, launcher: &Launcher) -> Result<Vec<Planned>> {
        let mut free: Vec<_> = (0..self.open.len()).collect();
        let plan = |listen: &Listen| {
            // Port 0 can be there twice, and then each stays what it was.
            let same =
                (0..free.len()).filter(|&at| self.open[free[at]].listen.address == listen.address);
            let kept = same.min_by_key(|&at| self.open[free[at]].listen.is_tls != listen.is_tls);
            let kept = kept.map(|at| free.remove(at));
            let attempt = || self.plan_one(config, listen, kept, launcher);
            // The port that the kernel chooses for TCP may be in use for UDP.
            let is_any_port = matches!(listen.address, Address::Tcp(it) if it.port() == 0);
            let retries = if is_any_port { 8 } else { 0 };
            (0..retries).fold(attempt(), |planned, _| planned.or_else(|_| attempt()))
        };
        config.listeners.iter().map(plan).collect()
    }

    fn plan_one(
        &self,
        config: &Config,
        listen: &Listen,
        kept: Option<usize>,
        launcher: &Launcher,
    ) -> Result<Planned> {
        let failure = |advice: &str, error: io::Error| {
            let (variable, address) = (listen.variable, &listen.address);
            let problem = format!("Cannot listen on {variable}={address}; {advice}: {error}");
            anyhow!(listen.line.say(problem))
        };
        let advice = match listen.address {
            Address::Tcp(_) => "choose a free port that this user may bind",
            Address::Unix(_) => "choose a free name in a folder that this user may write to",
            Address::Systemd(_) => "name it with FileDescriptorName= in a socket unit",
        };
        let listening = match kept {
            Some(place) => Listening::Kept(place),
            None => Listening::New(
                (self.take(config, listen, launcher)).map_err(|error| failure(advice, error))?,
            ),
        };
        let advice =
            "HTTP3 needs the same port for UDP, free or from ListenDatagram= in a socket unit";
        let quic = (self.addresses(&listening).into_iter())
            .filter(|_| listen.is_tls && config.listener.tls.http3)
            .map(|address| self.quic.beside(address, listen, launcher))
            .collect::<Result<_, _>>()
            .map_err(|error| failure(advice, error))?;
        Ok(Planned { listening, quic })
    }

    /// With the ports that they really have.
    fn addresses(&self, listening: &Listening) -> Vec<SocketAddr> {
        match listening {
            Listening::Kept(place) => (self.open[*place].addresses.iter())
                .filter_map(|it| it.parse().ok())
                .collect(),
            Listening::New(bound) => bound.sockets.iter().filter_map(Socket::address).collect(),
        }
    }

    fn take(&self, config: &Config, listen: &Listen, launcher: &Launcher) -> io::Result<Bound> {
        let is_for = |listen: &Listen, passed: &Activated| matches!(&listen.address, Address::Systemd(name) if *name == passed.name);
        let passed = (self.activated.iter()).filter(|passed| {
            let is_unclaimed = || !config.listeners.iter().any(|it| is_for(it, passed));
            is_for(listen, passed) || (listen.variable == "LISTEN_ADDR" && is_unclaimed())
        });
        let mut descriptors: Vec<_> =
            (passed.map(|it| it.socket.try_clone())).collect::<Result<_, _>>()?;
        let is_activated = !descriptors.is_empty();
        match listen.address {
            _ if is_activated => {}
            Address::Systemd(_) => {
                return Err(io::Error::other("systemd has passed no such socket"));
            }
            _ => descriptors.push(launcher.bind(&listen.address, listen.is_ipv6_only)?),
        }
        let sockets: Vec<_> =
            (descriptors.into_iter().map(Socket::new)).collect::<Result<_, _>>()?;
        if listen.is_tls && sockets.iter().any(|it| it.address().is_none()) {
            return Err(io::Error::other("a Unix socket cannot speak TLS"));
        }
        Ok(Bound {
            sockets,
            is_activated,
        })
    }

    /// Returns the sockets that are new, as an address and a URL.
    pub(super) async fn switch_to(
        &mut self,
        config: &Config,
        plan: Vec<Planned>,
        listener: &Arc<Listener>,
    ) -> Vec<(String, String)> {
        let mut old: Vec<_> = self.open.drain(..).map(Some).collect();
        let mut opened = Vec::new();
        for (listen, planned) in config.listeners.iter().zip(plan) {
            let mut open = match planned.listening {
                Listening::Kept(place) => old[place].take().expect("each is kept once"),
                Listening::New(bound) => {
                    let open = Open::start(listen, bound, listener);
                    opened.extend(open.describe());
                    open
                }
            };
            open.port.is_tls.store(listen.is_tls, Relaxed);
            if open.quic.len() != planned.quic.len() {
                let serving = planned.quic.iter().map(|it| it.serve(config, listener));
                open.quic = serving.collect();
            }
            open.listen = listen.clone();
            self.open.push(open);
        }
        for open in old.into_iter().flatten() {
            open.port.is_closed.store(true, Relaxed);
            open.close().await;
        }
        opened
    }

    /// The port that the first TLS listener of the plan really has.
    pub(super) fn first_tls_port(&self, config: &Config, plan: &[Planned]) -> Option<u16> {
        let planned = &plan[config.listeners.iter().position(|it| it.is_tls)?];
        Some(self.addresses(&planned.listening).first()?.port())
    }

    pub(super) fn urls(&self) -> Vec<String> {
        (self.open.iter().flat_map(Open::describe))
            .map(|(_, url)| url)
            .collect()
    }

    pub(super) async fn close(&mut self) {
        for open in self.open.drain(..) {
            open.close().await;
        }
    }
}

impl Open {
    fn start(listen: &Listen, bound: Bound, listener: &Arc<Listener>) -> Self {
        let port = Arc::new(Port {
            listener: listener.clone(),
            is_tls: listen.is_tls.into(),
            is_closed: false.into(),
        });
        let (stop, is_activated) = (CancellationToken::new(), bound.is_activated);
        let name = |it: &Socket| {
            it.address()
                .map_or(listen.address.to_string(), |it| it.to_string())
        };
        let spawn = |socket| tokio::spawn(accept(socket, port.clone(), stop.clone(), is_activated));
        Self {
            listen: listen.clone(),
            addresses: bound.sockets.iter().map(name).collect(),
            tasks: bound.sockets.into_iter().map(spawn).collect(),
            quic: Vec::new(),
            port,
            stop,
        }
    }

    fn describe(&self) -> impl Iterator<Item = (String, String)> {
        let scheme = if self.listen.is_tls { "https" } else { "http" };
        self.addresses
            .iter()
            .map(move |address| match address.parse::<SocketAddr>() {
                Ok(_) => (address.clone(), format!("{scheme}://{address}/")),
                Err(_) => (address.clone(), address.clone()),
            })
    }

    async fn close(self) {
        self.stop.cancel();
        for task in self.tasks {
            let _ = task.await;
        }
        // Without root this may fail, and the next server then replaces the file.
        if let Address::Unix(path) = &self.listen.address {
            let _ = std::fs::remove_file(path);
        }
    }
}

async fn accept(socket: Socket, port: Arc<Port>, stop: CancellationToken, is_activated: bool) {
    let accepting = async {
        loop {
            listeners::spawn(&port, socket.accept().await);
            port.listener.connections.keep_pace().await;
        }
    };
    stop.run_until_cancelled(accepting).await;
    // systemd keeps its socket open, and the next server takes over the backlog.
    if !is_activated {
        (socket.close().into_iter()).for_each(|it| listeners::spawn(&port, it));
    }
}
