//! A worker's decision to exit, so that a new one replaces it.

use std::cell::Cell;

use php_sapi::memory;
use shm_proto::notice::{Notice, RecycleReason};

use crate::channel::with_exchange;
use crate::config;

#[derive(Clone, Copy)]
pub(crate) struct Exit {
    /// `None` while the worker goes on.
    pub(crate) reason: Option<RecycleReason>,
    is_announced: bool,
}

thread_local! {
    pub(crate) static EXIT: Cell<Exit> =
        const { Cell::new(Exit { reason: None, is_announced: false }) };
}

pub(crate) fn exit_reason() -> Option<RecycleReason> {
    let recycled = with_exchange(|exchange| exchange.channel().is_recycled()) == Some(true);
    (EXIT.get().reason).or(recycled.then_some(RecycleReason::Scheduled))
}

/// Does nothing outside worker mode.
pub(crate) fn schedule_exit() {
    if config::is_resident() || config::is_worker_mode() {
        request_exit(RecycleReason::Scheduled);
    }
}

pub(crate) fn request_exit(reason: RecycleReason) {
    let mut exit = EXIT.get();
    exit.reason.get_or_insert(reason);
    EXIT.set(exit);
}

/// Tells the supervisor of a pending exit, once. Returns whether there is one.
pub(crate) fn announce_exit() -> bool {
    let mut exit = EXIT.get();
    if let (Some(reason), false) = (exit.reason, exit.is_announced) {
        exit.is_announced = true;
        EXIT.set(exit);
        let notice = Notice::Recycling {
            reason,
            memory_bytes: memory::usage() as u64,
        };
        with_exchange(|exchange| exchange.notify(&notice));
    }
    exit.reason.is_some()
}
