//! The kernel objects under the protocol. `model.rs` mirrors this interface for the model checker.

mod bell;
mod segment;

pub use bell::Bell;
pub(crate) use bell::Listener;
pub(crate) use segment::Segment;
pub(crate) use std::os::fd::OwnedFd as Handle;
pub(crate) use std::sync::atomic::{AtomicU64, fence};

use nix::time::{ClockId, clock_gettime};

/// A clock that reads the same in every process, and never 0.
pub fn monotonic_nanos() -> u64 {
    let now = clock_gettime(ClockId::CLOCK_MONOTONIC).expect("Linux has a monotonic clock");
    now.tv_sec() as u64 * 1_000_000_000 + now.tv_nsec() as u64
}
