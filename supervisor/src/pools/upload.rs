//! A request body that is too large for the queue.

use std::sync::Arc;

use shm_proto::channel::{BODY_WINDOW, Remote};

use crate::disk::{self, Lease, Spool};

/// A body that the worker fetches piece by piece.
#[derive(Clone)]
pub enum Upload {
    Memory(Arc<(Vec<u8>, Option<Lease>)>),
    Disk(Arc<Spool>),
}

impl Upload {
    /// Fills the worker's body window from `offset` on.
    pub fn feed(self, offset: u64, worker: Remote) {
        let window = |len: u64| len.saturating_sub(offset).min(BODY_WINDOW as u64) as usize;
        match self {
            Self::Memory(held) => {
                let rest = held.0.get(offset as usize..).unwrap_or_default();
                worker.fill_body_window(&rest[..window(held.0.len() as u64)]);
            }
            Self::Disk(spool) => {
                let len = window(spool.len);
                tokio::spawn(async move {
                    if worker.fill_body_window_if_cached(spool.file(), offset, len) {
                        return;
                    }
                    let data = (disk::read(spool.file(), offset, len).await).inspect_err(
                        |error| tracing::error!(%error, "Cannot read a stored request body"),
                    );
                    worker.fill_body_window(&data.unwrap_or_default());
                });
            }
        }
    }
}
