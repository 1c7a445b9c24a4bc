//! What the supervisor may ask of the launcher.
//!
//! Each errand carries a socket of its own for the reply, so callers need not take turns.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use shm_proto::socket::Socket;

#[derive(Serialize, Deserialize)]
pub(super) enum Errand {
    OpenKeyFile(PathBuf),
}

/// Whatever a reply holds travels as a descriptor.
pub(super) type Outcome = io::Result<Option<OwnedFd>>;

pub(super) fn ask(launcher: &Socket, errand: &Errand) -> Outcome {
    let (replies, theirs) = Socket::pair()?;
    launcher.send(errand, &[theirs])?;
    receive_reply(&replies)
}

pub(super) fn receive_reply(socket: &Socket) -> Outcome {
    match socket.receive::<Option<String>>()? {
        Some((None, mut descriptors)) => Ok(descriptors.pop()),
        Some((Some(problem), _)) => Err(io::Error::other(problem)),
        None => Err(io::Error::other("the launcher has gone")),
    }
}

pub(super) fn reply(socket: &Socket, outcome: Outcome) {
    // Whoever asked may have gone, which is no concern of the launcher's.
    let _ = match outcome {
        Ok(descriptor) => socket.send(&None::<String>, descriptor.as_slice()),
        Err(error) => socket.send(&Some(error.to_string()), &[]),
    };
}
