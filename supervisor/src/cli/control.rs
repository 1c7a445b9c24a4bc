//! The commands that find the running server, tell it something, and wait for its answer.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use nix::unistd::Uid;
use tokio::net::UnixStream;

use crate::admin::control::{self, ControlReply, Instruction, SocketName};
use crate::config::ConfigFile;

pub struct ControlCommand {
    pub(super) instruction: Instruction,
    pub(super) pid: Option<u32>,
    pub(super) config: Option<PathBuf>,
}

impl ControlCommand {
    pub(super) fn run(self) -> ExitCode {
        let runtime = (tokio::runtime::Builder::new_current_thread().enable_all()).build();
        let reply = (runtime.map_err(Into::into)).and_then(|it| it.block_on(self.ask()));
        let reply = reply.unwrap_or_else(|error| ControlReply::failure(&format!("{error:#}")));
        (reply.warnings.iter()).for_each(|warning| eprintln!("oxphp: WARN {warning}"));
        match reply.error {
            None => super::print(&(reply.text + "\n")),
            Some(error) => {
                eprintln!("oxphp: {error}");
                ExitCode::FAILURE
            }
        }
    }

    async fn ask(&self) -> Result<ControlReply> {
        let mut server = self.connect().await?;
        // A server that refuses us has closed already, and its reply says why.
        let _ = control::send(&mut server, &self.instruction).await;
        (control::receive(&mut server).await).context("the server has not answered")
    }

    async fn connect(&self) -> Result<UnixStream> {
        let file = ConfigFile::choose(self.config.as_deref());
        let mut servers = Vec::new();
        for name in SocketName::all().context("cannot look for servers in /proc/net/unix")? {
            if name.matches(self.pid, file.as_deref())
                && let Ok(stream) = UnixStream::connect(format!("\0{}", name.0)).await
                && let Ok(peer) = stream.peer_cred()
            {
                servers.push((stream, peer));
            }
        }
        // Any user can make a socket of such a name, and must not stand in for our own server.
        let is_ours = |uid| uid == Uid::effective().as_raw();
        if servers.iter().any(|(_, peer)| is_ours(peer.uid())) {
            servers.retain(|(_, peer)| is_ours(peer.uid()));
        }
        match (servers.len(), self.pid, file) {
            (1, ..) => Ok(servers.remove(0).0),
            (0, Some(pid), _) => bail!("process {pid} is no running server"),
            (0, _, Some(file)) => {
                bail!("no server is running with the configuration file {file:?}")
            }
            (0, ..) => bail!("no server is running"),
            _ => {
                let pids = servers.iter().filter_map(|(_, peer)| peer.pid());
                let pids: Vec<_> = pids.map(|pid| pid.to_string()).collect();
                bail!(
                    "several servers are running ({}); choose one with --pid or --config",
                    pids.join(", ")
                )
            }
        }
    }
}
