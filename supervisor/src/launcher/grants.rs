//! What the configuration allows the launcher to do. Nothing here comes from the supervisor.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;

use super::messages::{Errand, Outcome};
use crate::config::{ListenerSettings, Report, Settings};
use crate::disk::links;

pub(super) struct Grants {
    key_files: HashSet<PathBuf>,
}

impl Grants {
    pub(super) fn read() -> Self {
        Self::of(&Settings::from_environment(&mut Report::default()).listener)
    }

    pub(super) fn of(listener: &ListenerSettings) -> Self {
        let tls = &listener.tls;
        Self {
            key_files: tls.tls_cert.iter().chain(&tls.tls_key).cloned().collect(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.key_files.is_empty()
    }

    pub(super) fn perform(&mut self, errand: Errand) -> Outcome {
        match errand {
            Errand::OpenKeyFile(path) if self.key_files.contains(&path) => {
                Ok(Some(links::open(&path)?.into()))
            }
            Errand::OpenKeyFile(_) => Err(io::Error::other("the configuration does not name it")),
        }
    }
}
