//! How long a request may wait for a worker.
//!
//! When many clients leave before their answer, the pool works for nobody. A shorter wait then
//! refuses more requests at once, so that those it runs still have a client.

use std::time::Duration;

/// How often `look` is meant to be called.
pub const LOOK_INTERVAL: Duration = Duration::from_millis(250);

/// With fewer starts than this, the share of departed clients is noise.
const MIN_SAMPLE: u64 = 8;

pub struct WaitBudget {
    ceiling: Duration,
    current: Duration,
    started: u64,
    abandoned: u64,
    /// The longest that one of those departed clients can have waited.
    patience: Duration,
}

impl WaitBudget {
    pub fn new(ceiling: Duration) -> Self {
        Self {
            ceiling,
            current: ceiling,
            started: 0,
            abandoned: 0,
            patience: Duration::ZERO,
        }
    }

    pub fn current(&self) -> Duration {
        self.current
    }

    pub fn ceiling(&self) -> Duration {
        self.ceiling
    }

    pub fn count_start(&mut self) {
        self.started += 1;
    }

    /// `age` is the time since the request arrived.
    pub fn count_abandoned(&mut self, age: Duration) {
        self.abandoned += 1;
        self.patience = self.patience.max(age);
    }

    /// Returns whether the pool works mostly for nobody, and so the queued requests must be held to
    /// the new budget too. A few clients that leave early are no reason to refuse those that stay.
    pub fn look(&mut self, queue_is_empty: bool) -> bool {
        let wasteful = self.abandoned > 0 && 4 * self.abandoned >= self.started;
        let futile = !queue_is_empty && 2 * self.abandoned > self.started;
        self.current = match queue_is_empty {
            false if self.started < MIN_SAMPLE => return false,
            // Halves that no departed client has waited for would change nothing.
            false if futile => self.halved_to(self.patience),
            false if wasteful => self.halved_to(Duration::MAX),
            true if !wasteful => (self.current + self.ceiling / 8).min(self.ceiling),
            _ => self.current,
        };
        (self.started, self.abandoned, self.patience) = (0, 0, Duration::ZERO);
        futile
    }

    /// Halves at least once.
    fn halved_to(&self, limit: Duration) -> Duration {
        let floor = (self.ceiling / 64)
            .max(Duration::from_millis(10))
            .min(self.ceiling);
        let mut half = self.current / 2;
        while half > limit {
            half /= 2;
        }
        half.max(floor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn look(budget: &mut WaitBudget, queue_is_empty: bool, started: u64, abandoned: u64) -> u128 {
        (0..started).for_each(|_| budget.count_start());
        (0..abandoned).for_each(|_| budget.count_abandoned(Duration::MAX));
        budget.look(queue_is_empty);
        budget.current().as_micros()
    }

    fn budget(ceiling_ms: u64) -> WaitBudget {
        WaitBudget::new(Duration::from_millis(ceiling_ms))
    }

    #[test]
    fn it_halves_down_to_its_floor() {
        for (ceiling_ms, steps) in [
            (
                1000,
                &[500_000, 250_000, 125_000, 62_500, 31_250, 15_625, 15_625][..],
            ),
            (100, &[50_000, 25_000, 12_500, 10_000, 10_000]),
            (5, &[5000]),
            (0, &[0]),
        ] {
            let mut budget = budget(ceiling_ms);
            let seen: Vec<_> = steps
                .iter()
                .map(|_| look(&mut budget, false, 8, 2))
                .collect();
            assert_eq!(seen, steps);
        }
    }

    #[test]
    fn one_look_brings_it_below_the_patience_of_the_clients_if_most_have_left() {
        for (departed, expected) in [(5, 1_875_000), (2, 15_000_000)] {
            let mut budget = budget(30_000);
            (0..departed).for_each(|_| budget.count_abandoned(Duration::from_secs(2)));
            assert_eq!(look(&mut budget, false, 8, 0), expected);
        }
    }

    #[test]
    fn a_small_sample_is_kept_for_the_next_look_and_a_large_one_is_not() {
        let mut budget = budget(1000);
        assert_eq!(look(&mut budget, false, 7, 7), 1_000_000);
        assert_eq!(look(&mut budget, false, 1, 0), 500_000);
        assert_eq!(look(&mut budget, false, 100, 24), 500_000);
        assert_eq!(look(&mut budget, false, 8, 1), 500_000);
    }

    #[test]
    fn it_grows_only_with_an_empty_queue_and_patient_clients() {
        let mut budget = budget(1000);
        assert_eq!(look(&mut budget, false, 8, 8), 500_000);
        assert_eq!(look(&mut budget, false, 1000, 0), 500_000);
        assert_eq!(look(&mut budget, true, 4, 1), 500_000);
        assert_eq!(look(&mut budget, true, 5, 1), 625_000);
        let seen = [(); 4].map(|()| look(&mut budget, true, 0, 0));
        assert_eq!(seen, [750_000, 875_000, 1_000_000, 1_000_000]);
    }
}
