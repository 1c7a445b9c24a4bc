//! The loop of a user's own bootstrap: take a snapshot, then serve one request and restore, again
//! and again.

use anyhow::{Result, anyhow, ensure};
use php_sapi::fiber::{self, Fiber};
use php_sapi::{guard, snapshot as engine};
use shm_proto::notice::Level;

use super::cycle::{Snapshot, prepare_process};
use crate::channel::{self, Exchange, with_exchange};
use crate::scheduler::{self, Driver};
use crate::{config, os};

/// Returns, with the bootstrap as it was, once `serve_one` has had no request to serve.
///
/// `serve_one` must keep nothing from one call to the next, and the caller's frames must not change.
pub(crate) fn serve(driver: &Driver, serve_one: impl Fn() -> bool) {
    if let Err(error) = run(driver, serve_one) {
        channel::log(
            Level::Error,
            format!("Snapshot mode cannot go on: {error:#}"),
        );
        os::exit_at_once(0);
    }
}

fn run(driver: &Driver, serve_one: impl Fn() -> bool) -> Result<()> {
    let settings = config::snapshot().ok_or(anyhow!("it is off"))?;
    ensure!(
        !scheduler::has_fibers(),
        "the bootstrap left a coroutine running, which every request would resume"
    );
    prepare_process()?;
    // Exactly one fiber, whose stack is thereby part of the snapshot.
    fiber::free_spare();
    guard::run(|| _ = Fiber::new().map(|fiber| fiber.start(|| ())));
    // Otherwise each request that collects cycles would go through the bootstrap's as well.
    php_sapi::memory::collect_cycles();
    let mut snapshot = Snapshot::take(settings, || {
        driver.unload();
        engine::pin_boot();
    })?;
    with_exchange(Exchange::report_ready);
    loop {
        snapshot.generators.reseed();
        if !serve_one() {
            // SAFETY: no request has run since the last restore.
            unsafe { engine::unpin_boot() };
            return Ok(());
        }
        snapshot.restore_after_request();
    }
}
