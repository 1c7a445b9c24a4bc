//! The launcher: the one process that keeps root, and the supervisor's handle on it.
//!
//! It does for the supervisor the few things that need root. What it may do, it learns from the
//! configuration itself (`grants.rs`), so a supervisor that has been taken over gains nothing more.

mod grants;
mod messages;
mod root;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result};
use nix::sys::socket::{Shutdown, shutdown};
use shm_proto::socket::Socket;

use crate::children::Child;
use crate::config::Config;
use crate::privileges::Privileges;
use grants::Grants;
use messages::Errand;
pub use root::{ARGUMENT, main};

/// Without a process that keeps root, it does the same things in this one. Its calls block.
#[derive(Clone, Default)]
pub struct Launcher {
    root: Option<Arc<Socket>>,
}

impl Launcher {
    /// Call it just before root is given up. The child ends after `close`.
    pub fn start(config: &Config, privileges: &Privileges) -> Result<(Self, Option<Child>)> {
        if !privileges.will_drop() || Grants::of(&config.listener).is_empty() {
            return Ok((Self::default(), None));
        }
        let (socket, theirs) = Socket::pair()?;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(ARGUMENT).stdin(theirs).stdout(Stdio::null());
        let child = Child::spawn(&mut command).context("Cannot start the launcher")?;
        drop(command);
        messages::receive_reply(&socket).context("Cannot start the launcher")?;
        let root = Some(Arc::new(socket));
        Ok((Self { root }, Some(child)))
    }

    pub fn close(&self) {
        if let Some(root) = &self.root {
            let _ = shutdown(root.as_raw_fd(), Shutdown::Both);
        }
    }

    /// Reads a certificate or a key that the configuration names.
    pub fn read_key_file(&self, path: &Path) -> io::Result<Vec<u8>> {
        match &self.root {
            None => std::fs::read(path),
            Some(root) => read(messages::ask(root, &Errand::OpenKeyFile(path.into()))?),
        }
    }
}

fn read(file: Option<OwnedFd>) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    File::from(file.ok_or(io::ErrorKind::InvalidData)?).read_to_end(&mut content)?;
    Ok(content)
}
