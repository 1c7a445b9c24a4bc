//! Snapshot mode: the process boots once, and returns to that moment after every request.
//!
//! `checkpoint` does the returning, and states the invariants. For the rest of the worker, they
//! come to this:
//!
//! - Statics, thread-locals and the heap go back to what they were at the snapshot. What must not
//!   belongs in [`crate::resident::Progress`], or in shared memory mapped before the snapshot.
//! - A descriptor opened after the snapshot is closed by the next restore. One opened by the
//!   bootstrap counts as the application's, so the server opens its own before that.
//! - A thread must have ended when its request has.

mod checkpoint;
mod kept;
mod libraries;
mod memory;
mod presets;
mod process;
mod randomness;
mod serving;
mod vitals;
mod warmth;

use std::ffi::CString;
use std::os::fd::RawFd;
use std::sync::OnceLock;

use php_sapi::wrap::Wrapping;
use shm_proto::control::Snapshot;
use shm_proto::notice::Fallback;

use crate::{resident, scheduler};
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

fn settings() -> Option<Snapshot> {
    resident::settings()?.snapshot
}

pub(crate) fn is_enabled() -> bool {
    settings().is_some()
}

/// Call it in the prototype.
pub(crate) fn install(functions: &Wrapping) {
    if is_enabled() {
        (libraries::share_list().and_then(|()| randomness::keep_uniqid_unique(functions)))
            .expect("a little shared memory is available");
        crate::process_changes::watch(functions);
    }
}

/// Returns the code that runs in place of the entry file, if there is any.
pub(crate) fn before_bootstrap() -> Vec<CString> {
    let Some(settings) = settings() else {
        return Vec::new();
    };
    scheduler::prepare_for_snapshot();
    // If they cannot be listed, taking the snapshot will say so.
    SERVER_DESCRIPTORS.get_or_init(|| process::descriptors::list().unwrap_or_default());
    settings.preset.map_or(Vec::new(), presets::code)
}

/// Call it before the handler.
pub(crate) fn begin_request() {
    randomness::seed_php();
    php_sapi::snapshot::inherit_shutdown_functions();
}
