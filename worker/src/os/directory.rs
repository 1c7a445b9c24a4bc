//! A script runs in its own directory.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use php_sapi::directory_of;
use shm_proto::queue::Ticket;

use crate::os::process_changes::{Change, Changes};

/// Returns false if the directory is gone. The script then runs only if OPcache holds it.
pub(crate) fn enter(script: &[u8]) -> bool {
    std::env::set_current_dir(OsStr::from_bytes(directory_of(script))).is_ok()
}

/// Spares a classic worker the `chdir` into the directory that it has just entered.
///
/// A deployment may put another directory at the same path at any time. So one `chdir` serves only
/// the requests that were already in the queue when it was made.
#[derive(Default)]
pub(crate) struct Visit {
    path: Vec<u8>,
    /// Requests before this were waiting when the worker entered `path`.
    horizon: Option<Ticket>,
}

impl Visit {
    /// `upcoming` follows every ticket that the queue has given out so far.
    pub(crate) fn enter(&mut self, script: &[u8], ticket: Ticket, upcoming: Ticket) {
        let path = directory_of(script);
        if self.horizon.is_none_or(|horizon| horizon <= ticket)
            || self.path != path
            || Changes::noted().include(Change::Directory)
        {
            self.horizon = enter(script).then_some(upcoming);
            Changes::forget();
            path.clone_into(&mut self.path);
        }
    }
}
