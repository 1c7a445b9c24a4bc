//! Keeps the dispatcher awake for the answer to a lone request, if answers have been coming at once.
//!
//! Waking a CPU that has gone to sleep takes longer than a short script does.

use std::time::Duration;

const PATIENCE: Duration = Duration::from_micros(60);

/// How many lone requests are left to wake us, after one that took longer.
const REST: u32 = 100;

#[derive(Default)]
pub(super) struct SpinWait {
    /// How many requests had arrived when the latest lone one was seen.
    submitted: u64,
    until: Option<Duration>,
    rest: u32,
}

impl SpinWait {
    pub(super) fn stays_awake(&mut self, in_flight: usize, submitted: u64, now: Duration) -> bool {
        if in_flight != 1 {
            self.until = None;
        } else if std::mem::replace(&mut self.submitted, submitted) != submitted {
            self.until = (self.rest == 0).then_some(now + PATIENCE);
            self.rest = self.rest.saturating_sub(1);
        } else if self.until.take_if(|until| *until <= now).is_some() {
            self.rest = REST;
        }
        self.until.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_watches_only_briefly_and_then_rests() {
        let mut spin_wait = SpinWait::default();
        assert!(spin_wait.stays_awake(1, 1, Duration::ZERO));
        assert!(spin_wait.stays_awake(1, 1, PATIENCE / 2));
        assert!(!spin_wait.stays_awake(1, 1, PATIENCE));
        assert!(!spin_wait.stays_awake(1, 1, PATIENCE * 2));
        let first_watched =
            (2..).find(|&submitted| spin_wait.stays_awake(1, submitted, PATIENCE * 2));
        assert_eq!(first_watched, Some(2 + u64::from(REST)));
    }

    #[test]
    fn it_never_watches_an_idle_or_a_busy_pool() {
        let mut spin_wait = SpinWait::default();
        assert!(spin_wait.stays_awake(1, 1, Duration::ZERO));
        assert!(!spin_wait.stays_awake(0, 2, Duration::ZERO));
        assert!(!spin_wait.stays_awake(2, 2, Duration::ZERO));
    }
}
