//! The heap behind `OxPHP\Shared\*`: one sparse file that every PHP process of a server maps.
//!
//! Any process can be killed between any two instructions. These invariants make that harmless:
//!
//! 1. The heap holds word numbers, never pointers, and each access is checked against its size.
//! 2. One lock covers every change of structure. It names its holder by an [`Identity`], which is
//!    never reused and whose death the kernel reports.
//! 3. The old value of a word is in the journal before the word changes, and emptying the journal
//!    commits. Whoever finds the holder dead plays the journal back. So does a refused change.
//! 4. The contents of a new block are not journalled, so a transaction allocates before it frees.
//! 5. Work of unbounded size is first committed as a task, then done in small transactions. The
//!    lock is not released before it is finished, by its holder or by the one who takes over.
//! 6. Whatever a process has (a reference, a lock, a place in a queue, a pool slot) is a [`Hold`] on
//!    that process's list. Releasing one needs nothing from the process.
//! 7. Outside the journal are only the values of the three atomic types, statistics, versions, and
//!    wake-up flags, which are hints.
//! 8. Without the lock, a reader trusts nothing: its loops are bounded, and it keeps a result only
//!    if the entry's version has not moved. The supervisor never takes the lock.

mod allocator;
mod bell;
mod blob;
mod cell;
mod channel;
mod cycles;
pub mod encoding;
mod entry;
mod heap;
mod hold;
pub mod inspect;
mod list;
mod map;
mod member;
mod parcel;
mod pool;
mod registry;
mod settings;
mod table;
#[cfg(test)]
mod tests;
mod transaction;
mod waiting;

pub use bell::Doorbell;
pub use blob::{Loaded, Stored};
pub use cell::{OnceState, Owner};
pub use channel::{Received, Sent};
pub use entry::{Entry, Kind};
pub use heap::Heap;
pub use hold::Hold;
pub use member::{Identity, Member};
pub use parcel::Parcel;
pub use pool::{Acquisition, Eviction, PoolStats, WAIT_BUCKETS};
pub use registry::Lookup;
pub use settings::{LockDiagnostics, Settings};
pub use transaction::Transaction;
pub use waiting::Line;

/// The number of a word in the heap. 0 means none.
type Address = u64;

/// Why a change was not made. Nothing of it remains.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the shared entry no longer exists")]
    Stale,
    #[error("shared state is at its limit of {0} entries (SHARED_MAX_ENTRIES)")]
    Entries(u64),
    #[error("shared state would exceed its limit of {0} bytes (SHARED_MAX_BYTES)")]
    Bytes(u64),
    #[error("the map is at its limit of {0} entries")]
    Keys(u64),
    #[error("a channel's capacity can be at most {0} (SHARED_MAX_CHANNEL_BYTES)")]
    ChannelCapacity(u64),
    #[error("cycle would form: {} (inserting into #{into})", cycles::show(path))]
    Cycle { path: Vec<u64>, into: u64 },
    #[error("cycle search bounds exceeded: more than {limit} {what} (inserting into #{into})")]
    SearchBounds {
        what: &'static str,
        limit: u64,
        into: u64,
    },
    #[error("the server is stopping")]
    Stopping,
}

pub type Result<T> = std::result::Result<T, Refusal>;
