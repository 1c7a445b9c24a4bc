//! The rule that lets a peer sleep without missing work, and be woken only when it sleeps.
//!
//! The sleeper raises its flag and then looks for work. The waker publishes work and then looks at
//! the flag. With a full fence inside each pair, at least one of them sees the other.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::os::{AtomicU64, fence};

/// 0 while awake; otherwise a stamp chosen by the sleeper.
pub(crate) struct SleepFlag<'a>(pub(crate) &'a AtomicU64);

impl SleepFlag<'_> {
    /// The caller must look for work after this, and sleep only if there is none.
    pub(crate) fn raise(&self, stamp: u64) {
        self.0.swap(stamp, Relaxed);
        fence(SeqCst); // Pairs with `published`.
    }

    /// Returns whether the flag was up. Of two racing callers, only one gets `true`.
    pub(crate) fn lower(&self) -> bool {
        self.stamp() != 0 && self.0.swap(0, Relaxed) != 0
    }

    pub(crate) fn stamp(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Must separate publishing work from looking at a flag.
pub(crate) fn published() {
    fence(SeqCst); // Pairs with `SleepFlag::raise`.
}
