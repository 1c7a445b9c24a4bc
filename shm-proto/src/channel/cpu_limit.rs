//! A limit on a request's CPU time, which the supervisor measures from outside.

use std::num::NonZeroU64;
use std::time::Duration;

const SECONDS_BITS: u32 = 24;
const MAX_SECONDS: u64 = (1 << SECONDS_BITS) - 1;

/// The millisecond at which it began and its length, in one word, so that neither is read without
/// the other and no later limit is taken for this one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CpuLimit(pub(super) NonZeroU64);

impl CpuLimit {
    /// `None` for 0 seconds. `since` is on the [`crate::monotonic_nanos`] clock.
    pub fn new(since: u64, seconds: u64) -> Option<Self> {
        let word = (since / 1_000_000) << SECONDS_BITS | seconds.min(MAX_SECONDS);
        Self::from_word(word).filter(|_| seconds > 0)
    }

    pub(super) fn from_word(word: u64) -> Option<Self> {
        NonZeroU64::new(word).map(Self)
    }

    pub fn since(self) -> Duration {
        Duration::from_millis(self.0.get() >> SECONDS_BITS)
    }

    pub fn length(self) -> Duration {
        Duration::from_secs(self.0.get() & MAX_SECONDS)
    }
}
