//! The socket through which `oxphp reload`, `oxphp status` and `oxphp cache purge` reach a server.
//!
//! Its name is abstract, so it needs no folder and leaves no file. Anyone can connect to such a
//! socket, and so the server asks the kernel for each peer's user before it answers.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener as StdListener};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nix::unistd::Uid;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shm_proto::site_socket::sockets_named;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot};

use super::Admin;
use crate::listeners::keep_trying;

const PREFIX: &str = "oxphp-control-";
const MAX_MESSAGE: u64 = 16 << 20;
pub(super) const ORDER_TIME: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub enum Instruction {
    Reload {
        site: Option<String>,
    },
    Status,
    Purge {
        site: Option<String>,
        tags: Vec<String>,
    },
}

#[derive(Default, Serialize, Deserialize)]
pub struct ControlReply {
    pub text: String,
    pub warnings: Vec<String>,
    pub error: Option<String>,
}

impl ControlReply {
    pub fn failure(error: &str) -> Self {
        Self {
            error: Some(error.into()),
            ..Self::default()
        }
    }
}

/// A reload that somebody waits for.
pub struct ReloadOrder {
    pub site: Option<String>,
    pub outcome: oneshot::Sender<ControlReply>,
}

/// What a server's socket is called: its process id, a digest of its file's path, and a random
/// part, so that nobody can take the name first.
pub struct SocketName(pub String);

impl SocketName {
    fn new(file: Option<&Path>) -> Self {
        let (pid, random) = (std::process::id(), fastrand::u64(..));
        Self(format!("{PREFIX}{pid}-{}-{random:x}", digest(file)))
    }

    /// Those of all servers in this network namespace.
    pub fn all() -> io::Result<Vec<Self>> {
        Ok(sockets_named(PREFIX)?.into_iter().map(Self).collect())
    }

    pub fn matches(&self, pid: Option<u32>, file: Option<&Path>) -> bool {
        let mut parts = self.0[PREFIX.len()..].split('-');
        let (its_pid, its_file) = (parts.next(), parts.next());
        pid.is_none_or(|pid| its_pid == Some(&pid.to_string()))
            && (file.is_none() || its_file == Some(&digest(file)))
    }
}

fn digest(file: Option<&Path>) -> String {
    // Only its folder is resolved, since a deploy may point a link at another file.
    let real = file.and_then(|it| Some(it.parent()?.canonicalize().ok()?.join(it.file_name()?)));
    let path = real.as_deref().or(file).unwrap_or("".as_ref());
    let digest = aws_lc_rs::digest::digest(
        &aws_lc_rs::digest::SHA256,
        path.as_os_str().as_encoded_bytes(),
    );
    hex::encode(&digest.as_ref()[..8])
}

pub(super) fn listen(name: &str) -> io::Result<UnixListener> {
    let listener = StdListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}

pub struct ControlSocket {
    listener: UnixListener,
    /// Who has started the server.
    owner: Uid,
}

impl ControlSocket {
    /// Call it before root is given up.
    pub fn open(file: Option<&Path>) -> io::Result<Self> {
        Ok(Self {
            listener: listen(&SocketName::new(file).0)?,
            owner: Uid::effective(),
        })
    }

    pub async fn serve(self, admin: Arc<Admin>, reloads: mpsc::UnboundedSender<ReloadOrder>) {
        loop {
            let (mut stream, _) = keep_trying(|| self.listener.accept()).await;
            let uid = stream.peer_cred().map(|peer| Uid::from_raw(peer.uid()));
            if uid.is_ok_and(|uid| uid.is_root() || uid == self.owner) {
                tokio::spawn(converse(stream, admin.clone(), reloads.clone()));
            } else {
                // At once, so that no other user can hold a descriptor of ours.
                let refusal = "only root and the user who started the server may control it";
                let _ = send(&mut stream, &ControlReply::failure(refusal)).await;
            }
        }
    }
}

async fn converse(
    mut stream: UnixStream,
    admin: Arc<Admin>,
    reloads: mpsc::UnboundedSender<ReloadOrder>,
) -> io::Result<()> {
    let reply = match tokio::time::timeout(ORDER_TIME, receive(&mut stream)).await? {
        Err(_) => ControlReply::failure(
            "the server does not know this command; is it of another version?",
        ),
        Ok(Instruction::Status) => ControlReply {
            text: admin.status(),
            ..ControlReply::default()
        },
        Ok(Instruction::Purge { site, tags }) => {
            let tags: Vec<_> = tags.into_iter().map(String::into_bytes).collect();
            match (
                admin.pipeline.sites.load().purge(site.as_deref(), &tags),
                site,
            ) {
                (true, _) => ControlReply {
                    text: "Purge complete".into(),
                    ..ControlReply::default()
                },
                (false, Some(site)) => {
                    ControlReply::failure(&format!("no site named {site} has a page cache"))
                }
                (false, None) => ControlReply::failure("no site has a page cache"),
            }
        }
        Ok(Instruction::Reload { site }) => {
            let (outcome, ended) = oneshot::channel();
            let _ = reloads.send(ReloadOrder { site, outcome });
            (ended.await).unwrap_or_else(|_| ControlReply::failure("the server is stopping"))
        }
    };
    send(&mut stream, &reply).await
}

/// Each message is one line of JSON.
pub async fn send(stream: &mut UnixStream, message: &impl Serialize) -> io::Result<()> {
    let line = serde_json::to_string(message)? + "\n";
    stream.write_all(line.as_bytes()).await
}

pub async fn receive<T: DeserializeOwned>(stream: &mut UnixStream) -> io::Result<T> {
    let mut line = Vec::new();
    (BufReader::new(stream.take(MAX_MESSAGE)).read_until(b'\n', &mut line)).await?;
    Ok(serde_json::from_slice(&line)?)
}
