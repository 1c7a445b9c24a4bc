//! A moment in the life of the process, to which it can return any number of times.
//!
//! After a restore the process is as a `fork()` at that moment would be. These hold:
//!
//! 1. All private memory is put back, Rust's heap, statics and thread-locals included. The only
//!    exception is the main stack. So a value on that stack may live across a restore only if it
//!    owns nothing that was allocated, freed or changed since the checkpoint.
//! 2. Shared memory is left alone. The checkpoint keeps its own changing state there, or in itself.
//! 3. Between `plan` and the end of the copy, no signal handler and no other thread runs, and
//!    nothing calls the allocator.
//! 4. Whatever can refuse does so before memory is touched, so a process that must be replaced can
//!    still say why.

use std::os::fd::RawFd;
use std::sync::atomic::{AtomicBool, Ordering, compiler_fence};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use nix::sys::signal::SigSet;

use super::memory::Memory;
use super::process::attributes::{Attributes, block_signals};
use super::process::descriptors::Descriptors;
use super::process::semaphores;
use super::stat::{ProcStat, StatFile};
use super::{Fallback, Flaw};
use crate::os::interpose;
use crate::os::process_changes::Changes;

/// The kernel counts a thread for a moment after it has been joined.
const THREAD_EXIT_WAIT: Duration = Duration::from_millis(250);

pub(super) struct Checkpoint {
    stat_file: StatFile,
    attributes: Attributes,
    descriptors: Descriptors,
    memory: Memory,
}

pub(super) struct Restored {
    pub(super) pages: usize,
    pub(super) time: Duration,
    /// What a comparison has found, if one was asked for.
    pub(super) flaw: Option<Flaw>,
}

fn stat_once_alone(stat_file: &StatFile) -> Result<ProcStat, Fallback> {
    let mut since = None;
    loop {
        match stat_file.read().map_err(|_| Fallback::Attribute)? {
            stat if stat.threads == 1 => return Ok(stat),
            _ if since.get_or_insert_with(Instant::now).elapsed() > THREAD_EXIT_WAIT => {
                return Err(Fallback::Thread);
            }
            _ => std::thread::sleep(Duration::from_micros(100)),
        }
    }
}

impl Checkpoint {
    /// `servers` are the descriptors that were open before the bootstrap. Keep the result on
    /// the stack.
    pub(super) fn take(servers: &[RawFd]) -> Result<Self> {
        ensure!(
            php_sapi::snapshot::is_on_main_stack(),
            "the bootstrap left a Fiber running: call oxphp_worker() outside any"
        );
        let mut descriptors = Descriptors::record(servers)?;
        let stat_file = StatFile::open().context("cannot read /proc/self/stat")?;
        stat_once_alone(&stat_file).map_err(|_| {
            anyhow!("the bootstrap left a thread running, and a thread cannot be rolled back")
        })?;
        ensure!(
            interpose::is_in_effect(c"sigaction"),
            "this executable was linked in a way that hides changes to the process"
        );
        let attributes = Attributes::record()?;
        let memory = Memory::prepare().context("cannot read this process's files in /proc")?;
        descriptors.seal()?;
        semaphores::forget();

        block_signals();
        compiler_fence(Ordering::SeqCst);
        // SAFETY: signals are blocked, and this is the only thread.
        let memory = unsafe { memory.capture() };
        attributes.mask.thread_set_mask()?;
        let memory = memory.context("cannot save this process's memory")?;
        let mut checkpoint = Self {
            stat_file,
            attributes,
            descriptors,
            memory,
        };
        checkpoint.rehearse()?;
        Ok(checkpoint)
    }

    /// Sandboxes that imitate Linux may report no faults, or no written pages.
    fn rehearse(&mut self) -> Result<()> {
        #[repr(align(65536))]
        struct OwnPage(AtomicBool);
        static WRITTEN: OwnPage = OwnPage(AtomicBool::new(false));
        for write in [false, false, true] {
            std::hint::black_box(&WRITTEN)
                .0
                .store(write, Ordering::SeqCst);
            // SAFETY: nothing has been allocated or freed since the capture.
            let restored = unsafe { self.restore(false) }.is_ok();
            ensure!(
                restored && !WRITTEN.0.load(Ordering::SeqCst),
                "a trial restore failed: snapshots need Linux 5.9 or later, with /proc/self/pagemap"
            );
        }
        Ok(())
    }

    /// With `verify`, it then compares all restorable memory, and the descriptors, with the
    /// checkpoint. After an error, memory is as the caller left it, but descriptors may have been
    /// closed, so the process must end without running PHP.
    ///
    /// # Safety
    /// Call it on the main stack, no frame of which may break the first rule above.
    pub(super) unsafe fn restore(&mut self, verify: bool) -> Result<Restored, Fallback> {
        let start = Instant::now();
        let mask = block_signals();
        // SAFETY: signals are blocked, and the caller vouches for the rest.
        let pages = unsafe { self.put_back(&mask) }?;
        let mut restored = Restored {
            pages,
            time: start.elapsed(),
            flaw: None,
        };
        if verify {
            restored.flaw = (self.memory.first_difference())
                .or_else(|| self.descriptors.first_surplus().map(Flaw::Descriptor));
            // SAFETY: as above. Listing the descriptors has used the heap.
            unsafe { self.put_back(&{ self.attributes.mask }) }?;
        }
        (self.attributes.mask.thread_set_mask()).map_err(|_| Fallback::Attribute)?;
        Ok(restored)
    }

    /// Returns the number of pages copied. `mask` is the signal mask that the request left.
    ///
    /// # Safety
    /// As for `restore`. Signals must be blocked.
    unsafe fn put_back(&mut self, mask: &SigSet) -> Result<usize, Fallback> {
        let stat = stat_once_alone(&self.stat_file)?;
        let changes = Changes::noted();
        let plan = self.memory.plan(stat, changes)?;
        self.attributes.restore(changes, mask)?;
        semaphores::restore()?;
        // SAFETY: the owners of the descriptors are about to vanish, or never to run again.
        unsafe { self.descriptors.restore(changes) }.map_err(|_| Fallback::Descriptor)?;

        compiler_fence(Ordering::SeqCst);
        // SAFETY: signals are blocked, this is the only thread, and the caller vouches for the rest.
        let pages = unsafe { self.memory.restore(plan) };
        compiler_fence(Ordering::SeqCst);
        // Memory is half restored, so not even a message can be trusted.
        Ok(pages.unwrap_or_else(|_| std::process::abort()))
    }

    /// After `Fallback::Library`, the files in question.
    pub(super) fn new_libraries(&self) -> impl Iterator<Item = &[u8]> {
        self.memory.new_libraries()
    }
}
