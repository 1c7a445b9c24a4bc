//! Counts what a client does in each second.

use std::time::Duration;

use tokio::time::Instant;

pub(super) struct PerSecond {
    pub(super) ends: Instant,
    count: u32,
}

impl PerSecond {
    pub(super) fn new() -> Self {
        Self {
            ends: Instant::now(),
            count: 0,
        }
    }

    /// Counts one more, and returns how many the current second has had.
    pub(super) fn count(&mut self) -> u32 {
        let now = Instant::now();
        if now >= self.ends {
            (self.ends, self.count) = (now + Duration::from_secs(1), 0);
        }
        self.count += 1;
        self.count
    }
}
