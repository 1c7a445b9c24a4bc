//! A snapshot of this worker, and the return to it after each request.

use anyhow::Result;
use php_sapi::snapshot as engine;
use shm_proto::control::Snapshot as Settings;
use shm_proto::notice::{Level, Notice};
use shm_proto::restores::Restore;

use super::checkpoint::Checkpoint;
use super::process::descriptors;
use super::randomness::Generators;
use super::stat::StatFile;
use super::{Fallback, SERVER_DESCRIPTORS, libraries};
use crate::channel::{self, with_exchange};
use crate::{lifecycle, os};

/// Room on the PHP heap. A request that stays inside the snapshot's mappings needs no scan.
const HEAP_ROOM: usize = 6 << 20;

/// Call it once for each boot, before its first snapshot.
pub(super) fn prepare_process() -> Result<()> {
    let stat_file = StatFile::open()?;
    let threads = || stat_file.read().ok().map(|now| now.threads);
    let threads_and_descriptors = || (threads(), descriptors::list().ok());
    let before = threads_and_descriptors();
    if !libraries::load_remembered(|| threads_and_descriptors() == before) {
        // The replacement does without it.
        os::exit_at_once(0);
    }
    engine::reserve_heap(HEAP_ROOM);
    Ok(())
}

/// Keep it on the main stack.
pub(super) struct Snapshot {
    settings: Settings,
    pub(super) generators: Generators,
    checkpoint: Checkpoint,
}

impl Snapshot {
    /// `last` runs when nothing else needs the engine any more.
    pub(super) fn take(settings: Settings, last: impl FnOnce()) -> Result<Self> {
        let generators = Generators::prepare();
        libraries::pin_loaded();
        lifecycle::before_snapshot();
        last();
        let checkpoint = Checkpoint::take(SERVER_DESCRIPTORS.get().map_or(&[], Vec::as_slice))?;
        Ok(Self {
            settings,
            generators,
            checkpoint,
        })
    }

    /// Ends the process if that cannot be done exactly.
    pub(super) fn restore(&mut self) -> Restore {
        let progress = lifecycle::Progress::save();
        // SAFETY: this is the main stack. Its frames own only what they had at the snapshot, `Copy`
        // values, and memory that a restore leaves alone.
        let restored = unsafe { self.checkpoint.restore(self.settings.verify) };
        progress.put_back();

        let restored = restored.unwrap_or_else(|reason| self.fall_back(reason));
        if let Some(flaw) = restored.flaw {
            channel::log(Level::Error, format!("A restore was not exact: {flaw:x?}"));
            os::exit_at_once(1);
        }
        Restore {
            micros: restored.time.as_micros().try_into().unwrap_or(u32::MAX),
            pages: restored.pages.try_into().unwrap_or(u32::MAX),
        }
    }

    pub(super) fn restore_after_request(&mut self) {
        let restore = self.restore();
        with_exchange(|exchange| exchange.channel().report_restore(restore));
    }

    fn fall_back(&self, reason: Fallback) -> ! {
        if reason == Fallback::Library {
            self.checkpoint
                .new_libraries()
                .for_each(libraries::remember);
        }
        with_exchange(|exchange| exchange.notify(&Notice::Fallback(reason)));
        os::exit_at_once(0)
    }
}
