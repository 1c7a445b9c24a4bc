//! Keeps the dispatcher awake for the answer to a lone request, if answers have been coming at once.
//!
//! Waking a CPU that has gone to sleep takes longer than a short script does.

use std::time::Duration;

const PATIENCE: Duration = Duration::from_micros(60);

/// How many lone requests are left to wake us, after one that took longer.
const REST: u32 = 100;

#[derive(Default)]
pub(super) struct Lookout {
    /// How many requests had finished when the latest lone one was seen.
    finished: u64,
    until: Option<Duration>,
    rest: u32,
}

impl Lookout {
    pub(super) fn stays_awake(&mut self, in_flight: usize, finished: u64, now: Duration) -> bool {
        if in_flight != 1 {
            self.until = None;
        } else if std::mem::replace(&mut self.finished, finished) != finished {
            self.until = (self.rest == 0).then_some(now + PATIENCE);
            self.rest = self.rest.saturating_sub(1);
        } else if self.until.take_if(|until| *until <= now).is_some() {
            self.rest = REST;
        }
        self.until.is_some()
    }
}
