//! The start of a forked worker, which then enters its mode.

use anyhow::Result;
use php_sapi::Engine;
use shm_proto::notice::Notice;

use crate::channel::{self, Exchange, Role, with_exchange};
use crate::modes::{classic, resident, snapshot};
use crate::{config, lifecycle, os};

pub(crate) fn run(mut engine: Engine, exchange: Exchange, check_locks: bool) -> Result<()> {
    let boot = exchange.boot;
    channel::assume(Role::Worker(Box::new(exchange)));
    os::notice_forks();
    yield_to_the_supervisor();
    lifecycle::process_started();
    if check_locks {
        engine.pass_through_shared_locks();
        with_exchange(|exchange| exchange.notify(&Notice::LocksPassed));
    }
    if let Some(settings) = config::resident() {
        resident::run_bootstrap(engine, boot, settings);
        return Ok(());
    }
    if let Some(settings) = config::preset() {
        return snapshot::serve_preset(engine, boot, settings);
    }
    classic::serve(engine, boot)
}

/// A woken worker would otherwise take the CPU from whoever is queueing requests, and serve them
/// in twos and threes. A policy that the operator has chosen stays.
fn yield_to_the_supervisor() {
    // SAFETY: the parameters are a live value. A refusal only costs speed.
    unsafe {
        if libc::sched_getscheduler(0) == libc::SCHED_OTHER {
            libc::sched_setscheduler(
                0,
                libc::SCHED_BATCH,
                &libc::sched_param { sched_priority: 0 },
            );
        }
    }
}
