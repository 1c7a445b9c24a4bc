//! The loop: take a snapshot, then serve one request and restore, again and again.

use anyhow::{Result, anyhow, ensure};
use php_sapi::fiber::{self, Fiber};
use php_sapi::{guard, snapshot as engine};
use shm_proto::control::Snapshot as Settings;
use shm_proto::notice::{Level, Notice};
use shm_proto::restores::Restore;

use super::checkpoint::Checkpoint;
use super::process::descriptors;
use super::randomness::Generators;
use super::vitals::Gauge;
use super::warmth::Warmth;
use super::{Fallback, SERVER_DESCRIPTORS, libraries};
use crate::host::{self, with_exchange};
use crate::request::Exchange;
use crate::resident::Progress;
use crate::scheduler::{self, Driver};
use crate::shared;

/// Room on the PHP heap. A request that stays inside the snapshot's mappings needs no scan.
const HEAP_ROOM: usize = 6 << 20;

/// Returns, with the bootstrap as it was, once `serve_one` has had no request to serve.
///
/// `serve_one` must keep nothing from one call to the next, and the caller's frames must not change.
pub(crate) fn serve(driver: &Driver, serve_one: impl Fn() -> bool) {
    if let Err(error) = run(driver, serve_one) {
        host::log(
            Level::Error,
            format!("Snapshot mode cannot go on: {error:#}"),
        );
        host::exit_at_once(0);
    }
}

fn run(driver: &Driver, serve_one: impl Fn() -> bool) -> Result<()> {
    let settings = super::settings().ok_or(anyhow!("it is off"))?;
    prepare_process(settings)?;
    let mut warmth = settings.preset.map(|_| Warmth::new()).transpose()?;
    let mut snapshot = Snapshot::take(driver, settings)?;
    if let Some(warmth) = &mut warmth {
        snapshot = snapshot.warmed(driver, warmth)?;
    }
    with_exchange(Exchange::report_ready);
    loop {
        snapshot.generators.reseed();
        if !serve_one() {
            // SAFETY: no request has run since the last restore.
            unsafe { engine::unpin_boot() };
            return Ok(());
        }
        let learner = warmth
            .as_mut()
            .and_then(|warmth| warmth.learn().then_some(warmth));
        let restore = snapshot.restore();
        with_exchange(|exchange| exchange.channel().report_restore(restore));
        if let Some(warmth) = learner {
            snapshot = snapshot.warmed(driver, warmth)?;
        }
    }
}

/// The part of taking a snapshot that is done only once.
fn prepare_process(settings: Settings) -> Result<()> {
    ensure!(
        !scheduler::has_tasks(),
        "the bootstrap left a coroutine running, which every request would resume"
    );
    let gauge = Gauge::open()?;
    let threads_and_descriptors = || {
        (
            gauge.read().ok().map(|now| now.threads),
            descriptors::list().ok(),
        )
    };
    let before = threads_and_descriptors();
    if !libraries::load_remembered(|| threads_and_descriptors() == before) {
        // The replacement does without it.
        host::exit_at_once(0);
    }
    if settings.preset.is_some() {
        // The framework has booted as it does in each classic request, and expects them at its end.
        engine::bequeath_shutdown_functions();
    }
    engine::reserve_heap(HEAP_ROOM);
    // Exactly one fiber, whose stack is thereby part of the snapshot.
    fiber::free_spare();
    guard::run(|| _ = Fiber::new().map(|fiber| fiber.start(|| ())));
    Ok(())
}

struct Snapshot {
    settings: Settings,
    generators: Generators,
    checkpoint: Checkpoint,
}

impl Snapshot {
    /// The bootstrap's state must be in the engine.
    fn take(driver: &Driver, settings: Settings) -> Result<Self> {
        // Otherwise each request that collects cycles would go through the bootstrap's as well.
        php_sapi::memory::collect_cycles();
        let generators = Generators::prepare();
        if settings.preset.is_some() {
            engine::warmth::watch();
        }
        libraries::pin_loaded();
        scheduler::prepare_for_snapshot();
        shared::pin();
        driver.unload();
        engine::pin_boot();
        let checkpoint = Checkpoint::take(SERVER_DESCRIPTORS.get().map_or(&[], Vec::as_slice))?;
        Ok(Self {
            settings,
            generators,
            checkpoint,
        })
    }

    /// Ends the process if that cannot be done exactly.
    fn restore(&mut self) -> Restore {
        let (progress, membership) = (Progress::save(), shared::Membership::save());
        // SAFETY: this is the main stack. Its frames own only what they had at the snapshot, `Copy`
        // values, and memory that a restore leaves alone.
        let restored = unsafe { self.checkpoint.restore(self.settings.verify) };
        progress.put_back();
        membership.put_back();
        let restored = restored.unwrap_or_else(|reason| self.fall_back(reason));
        if let Some(flaw) = restored.flaw {
            host::log(Level::Error, format!("A restore was not exact: {flaw:x?}"));
            host::exit_at_once(1);
        }
        Restore {
            micros: restored.time.as_micros().try_into().unwrap_or(u32::MAX),
            pages: restored.pages.try_into().unwrap_or(u32::MAX),
        }
    }

    fn fall_back(&self, reason: Fallback) -> ! {
        if reason == Fallback::Library {
            self.checkpoint
                .new_libraries()
                .for_each(libraries::remember);
        }
        with_exchange(|exchange| exchange.notify(&Notice::Fallback(reason)));
        host::exit_at_once(0)
    }

    /// Call it right after a restore, or before any request.
    fn warmed(mut self, driver: &Driver, warmth: &mut Warmth) -> Result<Self> {
        while !driver.outside_requests(|| warmth.apply())? {
            self.restore();
        }
        let settings = self.settings;
        drop(self);
        // SAFETY: a pinned object has not been freed.
        unsafe { engine::unpin_boot() };
        Self::take(driver, settings)
    }
}
