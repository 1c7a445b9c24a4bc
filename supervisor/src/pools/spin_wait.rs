//! Keeps the dispatcher awake for the answer to a lone request, if answers have been coming at once.
//!
//! Waking a CPU that has gone to sleep takes longer than a short script does. For the same reason,
//! a worker stays awake between the requests of a client that sends one right after the other.

use std::time::Duration;

const PATIENCE: Duration = Duration::from_micros(60);

/// How many lone requests are left to wake us, after one that took longer.
const REST: u32 = 100;

/// This many lone requests in a row, each this soon after the last, are taken for such a client.
/// Independent visitors hardly ever arrive so.
const STREAK: u32 = 16;
const STREAK_PERIOD: Duration = Duration::from_micros(200);

#[derive(Default)]
pub(super) struct SpinWait {
    /// How many requests had arrived when the latest lone one was seen.
    submitted: u64,
    until: Option<Duration>,
    rest: u32,
    last_arrival: Duration,
    streak: u32,
}

impl SpinWait {
    pub(super) fn stays_awake(&mut self, in_flight: usize, submitted: u64, now: Duration) -> bool {
        if in_flight != 1 {
            self.until = None;
            if in_flight > 1 {
                self.streak = 0;
            }
        } else if std::mem::replace(&mut self.submitted, submitted) != submitted {
            let is_prompt = now < std::mem::replace(&mut self.last_arrival, now) + STREAK_PERIOD;
            self.streak = if is_prompt {
                STREAK.min(self.streak + 1)
            } else {
                0
            };
            self.until = (self.rest == 0).then_some(now + PATIENCE);
            self.rest = self.rest.saturating_sub(1);
        } else if self.until.take_if(|until| *until <= now).is_some() {
            self.rest = REST;
        }
        self.until.is_some()
    }

    pub(super) fn expects_more(&self) -> bool {
        self.streak == STREAK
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
    fn more_is_expected_only_after_a_streak_of_prompt_lone_requests() {
        let (mut spin_wait, mut submitted, mut now) = (SpinWait::default(), 0, Duration::ZERO);
        let mut after = |count, in_flight, period| {
            for _ in 0..count {
                (submitted, now) = (submitted + 1, now + period);
                spin_wait.stays_awake(in_flight, submitted, now);
                spin_wait.stays_awake(0, submitted, now);
            }
            spin_wait.expects_more()
        };
        let prompt = STREAK_PERIOD / 2;
        assert!(!after(STREAK - 1, 1, prompt));
        assert!(after(1, 1, prompt));
        assert!(!after(1, 2, prompt));
        assert!(after(STREAK + 1, 1, prompt));
        assert!(!after(1, 1, STREAK_PERIOD));
    }

    #[test]
    fn it_never_watches_an_idle_or_a_busy_pool() {
        let mut spin_wait = SpinWait::default();
        assert!(spin_wait.stays_awake(1, 1, Duration::ZERO));
        assert!(!spin_wait.stays_awake(0, 2, Duration::ZERO));
        assert!(!spin_wait.stays_awake(2, 2, Duration::ZERO));
    }
}
