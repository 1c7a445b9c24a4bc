//! A worker's decision to exit, so that a new one replaces it.

use std::cell::Cell;

use php_sapi::memory;
use shm_proto::notice::{Notice, RecycleReason};

use crate::channel::with_exchange;
use crate::config;

thread_local! {
    static EXIT: Cell<Option<RecycleReason>> = const { Cell::new(None) };
    static ANNOUNCED: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn exit_reason() -> Option<RecycleReason> {
    let recycled = with_exchange(|exchange| exchange.channel().is_recycled()) == Some(true);
    EXIT.get().or(recycled.then_some(RecycleReason::Scheduled))
}

/// Does nothing outside worker mode.
pub(crate) fn schedule_exit() {
    if config::is_resident() || config::is_worker_mode() {
        request_exit(RecycleReason::Scheduled);
    }
}

pub(crate) fn request_exit(reason: RecycleReason) {
    EXIT.set(EXIT.get().or(Some(reason)));
}

/// Tells the supervisor of a pending exit, once. Returns whether there is one.
pub(crate) fn announce_exit() -> bool {
    if let Some(reason) = EXIT.get().filter(|_| !ANNOUNCED.replace(true)) {
        let memory_bytes = memory::usage() as u64;
        with_exchange(|exchange| {
            exchange.notify(&Notice::Recycling {
                reason,
                memory_bytes,
            })
        });
    }
    EXIT.get().is_some()
}

/// A pending exit, and whether it has been announced.
pub(crate) type Exit = (Option<RecycleReason>, bool);

pub(crate) fn exit() -> Exit {
    (EXIT.get(), ANNOUNCED.get())
}

pub(crate) fn set_exit((reason, announced): Exit) {
    EXIT.set(reason);
    ANNOUNCED.set(announced);
}
