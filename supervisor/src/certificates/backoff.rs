//! How long to wait after an order has failed.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;

/// No wait is longer, whatever the authority asks for or the clock has done.
const LONGEST_WAIT: u64 = 7 * 24 * HOUR;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Setback {
    /// The authority is out of reach. Trying again costs nothing.
    Outage,
    /// The authority has said no and counts that against its limits, or the fault is ours.
    Refusal,
}

/// All in seconds, the moments since 1970.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct RetrySchedule {
    pause: u64,
    at: u64,
    /// How far a reload may bring the next attempt forward.
    not_before: u64,
}

impl RetrySchedule {
    pub(super) fn after(
        previous: Option<Self>,
        setback: Setback,
        asked_for: Option<Duration>,
        now: SystemTime,
    ) -> Self {
        let (shortest, longest) = match setback {
            Setback::Outage => (2, 10 * MINUTE),
            Setback::Refusal => (MINUTE, 6 * HOUR),
        };
        let pause = (previous.map_or(0, |it| it.pause.saturating_mul(2))).clamp(shortest, longest);
        let asked_for = asked_for.map_or(0, |it| it.as_secs().min(LONGEST_WAIT));
        let now = unix_seconds(now);
        Self {
            pause,
            // Servers that have failed together should not come back together.
            at: now + asked_for.max(pause + fastrand::u64(..=pause / 8)),
            not_before: now + asked_for.max(shortest),
        }
    }

    /// A reload often follows a repair, so it ends the part of the wait that is our own choice.
    pub(super) fn hurry(&mut self) {
        self.at = self.not_before;
    }

    pub(super) fn remaining(&self, now: SystemTime) -> Duration {
        match self.at.saturating_sub(unix_seconds(now)) {
            // It was written under a wrong clock.
            seconds if seconds > LONGEST_WAIT => Duration::ZERO,
            seconds => Duration::from_secs(seconds),
        }
    }
}

pub(super) fn unix_seconds(time: SystemTime) -> u64 {
    (time.duration_since(SystemTime::UNIX_EPOCH)).map_or(0, |since| since.as_secs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_limit_and_a_reload_shortens_them() {
        let now = SystemTime::now();
        for (setback, first, last) in [(Setback::Outage, 2, 600), (Setback::Refusal, 60, 21_600)] {
            let mut retry = None;
            for round in 0..20 {
                let next = retry.insert(RetrySchedule::after(retry, setback, None, now));
                let pause = (first << round).min(last);
                assert!((pause..=pause + pause / 8).contains(&next.remaining(now).as_secs()));
                next.hurry();
                assert_eq!(next.remaining(now).as_secs(), first);
            }
        }
    }

    #[test]
    fn a_reload_does_not_shorten_what_the_authority_asked_for() {
        let (now, asked) = (SystemTime::now(), Duration::from_secs(HOUR));
        let mut retry = RetrySchedule::after(None, Setback::Refusal, Some(asked), now);
        retry.hurry();
        assert_eq!(retry.remaining(now), asked);
    }

    #[test]
    fn a_wait_from_a_clock_far_ahead_is_ignored() {
        let now = SystemTime::now();
        let next_year = now + Duration::from_secs(365 * 24 * HOUR);
        let retry = RetrySchedule::after(None, Setback::Refusal, None, next_year);
        assert_eq!(retry.remaining(now), Duration::ZERO);
    }
}
