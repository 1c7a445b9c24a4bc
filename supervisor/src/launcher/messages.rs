//! What the supervisor may ask of the launcher.
//!
//! Each errand carries a socket of its own for the reply, so callers need not take turns.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use shm_proto::socket::Socket;

use crate::privileges::Privileges;

/// The first message. It is the only one that is trusted, since its sender is still root.
#[derive(Serialize, Deserialize)]
pub(super) struct Briefing {
    pub(super) file: Option<PathBuf>,
    pub(super) privileges: Privileges,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Errand {
    Reread,
    Bind {
        address: String,
        is_ipv6_only: bool,
    },
    BindUdp {
        address: SocketAddr,
        is_ipv6_only: bool,
    },
    OpenKey(PathBuf),
    OpenState(String),
    WriteState {
        name: String,
        hex: String,
    },
    /// Asks for a socket that takes a [`Program`] to start as the site of this name.
    OpenSite(String),
}

/// It carries standard input, output and error, and then the socket for the child's events.
#[derive(Serialize, Deserialize)]
pub(super) enum Program {
    Prototype,
    /// Under `oxphp run`.
    Script {
        arguments: Vec<String>,
        directory: PathBuf,
        /// Where it publishes, as `OXPHP_SITE` says it.
        site: String,
    },
}

/// Whatever a reply holds travels as a descriptor.
pub(super) type ErrandResult = io::Result<Option<OwnedFd>>;

pub(super) fn ask(launcher: &Socket, errand: &Errand) -> ErrandResult {
    let (replies, theirs) = Socket::pair()?;
    launcher.send(errand, &[theirs])?;
    receive_reply(&replies)
}

pub(super) fn receive_reply(socket: &Socket) -> ErrandResult {
    match socket.receive::<Option<String>>()? {
        Some((None, mut descriptors)) => Ok(descriptors.pop()),
        Some((Some(problem), _)) => Err(io::Error::other(problem)),
        None => Err(io::Error::other("the launcher has gone")),
    }
}

pub(super) fn reply(socket: &Socket, outcome: ErrandResult) {
    // Whoever asked may have gone, which is no concern of the launcher's.
    let _ = match outcome {
        Ok(descriptor) => socket.send(&None::<String>, descriptor.as_slice()),
        Err(error) => socket.send(&Some(error.to_string()), &[]),
    };
}
