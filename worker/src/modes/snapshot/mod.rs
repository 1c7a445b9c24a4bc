//! Snapshot mode: the process boots once, and returns to that moment after every request.
//!
//! `checkpoint` does the returning, and states the invariants. For the rest of the worker, they
//! come to this:
//!
//! - Statics, thread-locals and the heap go back to what they were at the snapshot. What must not
//!   belongs in [`crate::lifecycle::Progress`], or in shared memory mapped before the snapshot.
//! - A descriptor opened after the snapshot is closed by the next restore. One opened by the
//!   bootstrap counts as the application's, so the server opens its own before that.
//! - A thread must have ended when its request has.

mod checkpoint;
mod cycle;
mod kept;
mod libraries;
mod memory;
mod openssl;
mod presets;
mod process;
mod randomness;
mod serving;
mod stat;

use std::os::fd::RawFd;
use std::sync::OnceLock;

use php_sapi::wrap::Wrapping;

use shm_proto::notice::Fallback;

use crate::os::process_changes;
use crate::{config, scheduler};
pub(crate) use presets::serve as serve_preset;
pub(crate) use randomness::seed_php;
pub(crate) use serving::serve;

/// A way in which the process differs from its snapshot after a restore. It is always a bug.
#[derive(Debug, Clone, Copy)]
#[expect(dead_code, reason = "the fields are for the log")]
enum Flaw {
    Layout,
    MemoryAt(usize),
    Descriptor(RawFd),
}

/// Those that were open before the bootstrap.
static SERVER_DESCRIPTORS: OnceLock<Vec<RawFd>> = OnceLock::new();

/// Call it in the prototype.
pub(crate) fn install(functions: &Wrapping) {
    const NO_MEMORY: &str = "a little shared memory is available";
    if config::is_snapshot() || config::preset().is_some() {
        (libraries::share_list().and_then(|()| randomness::keep_uniqid_unique(functions)))
            .expect(NO_MEMORY);
        process_changes::watch(functions);
    }
    if config::preset().is_some() {
        presets::install(functions).expect(NO_MEMORY);
        php_sapi::snapshot::warmth::watch_autoloaders(functions);
    }
}

/// Call it before any code of the application's.
pub(crate) fn before_bootstrap() {
    scheduler::prepare_for_snapshot();
    // If they cannot be listed, taking the snapshot will say so.
    SERVER_DESCRIPTORS.get_or_init(|| process::descriptors::list().unwrap_or_default());
}
