//! The heap against plain models, and with its process killed before each store in turn.

mod audit;
mod kills;
mod models;

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use super::{Heap, Identity, Member, Settings, Stored};

thread_local! {
    static STORES_LEFT: Cell<Option<u64>> = const { Cell::new(None) };
}

struct Killed;

/// Nothing in the heap's code runs while it unwinds, so that is as good as a kill.
pub(super) fn before_store() {
    match STORES_LEFT.take() {
        Some(0) => resume_unwind(Box::new(Killed)),
        left => STORES_LEFT.set(left.map(|left| left - 1)),
    }
}

/// Runs `work` as a process that dies after that many stores. Returns whether it had finished.
fn mortal(heap: &Heap, stores: u64, work: impl FnOnce(Identity)) -> bool {
    let identity = heap.new_identity().unwrap();
    STORES_LEFT.set(Some(stores));
    let outcome = catch_unwind(AssertUnwindSafe(|| work(identity)));
    STORES_LEFT.set(None);
    let unlock = identity.record_lock(libc::F_UNLCK);
    fcntl(&heap.file, FcntlArg::F_SETLK(&unlock)).unwrap();
    match outcome {
        Err(panic) if !panic.is::<Killed>() => resume_unwind(panic),
        outcome => outcome.is_ok(),
    }
}

fn small_heap(max_bytes: u64) -> (Heap, Member) {
    let settings = Settings {
        max_entries: 64,
        max_bytes,
        ..Settings::default()
    };
    let heap = Heap::create(settings).unwrap();
    let member = heap.join(heap.new_identity().unwrap(), 0).unwrap();
    (heap, member)
}

fn random_bytes(random: &mut fastrand::Rng, most: usize) -> Vec<u8> {
    (0..random.usize(..=most)).map(|_| random.u8(..)).collect()
}

fn plain(bytes: Vec<u8>) -> Stored {
    Stored {
        bytes,
        references: Vec::new(),
    }
}
