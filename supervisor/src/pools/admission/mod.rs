//! Decides which PHP requests may queue, wait, or must be refused. It reads no clock and does no
//! I/O: the pool tells it what has happened, and when.

mod budget;
mod shedding;
mod stall;

use std::time::Duration;

pub use crate::telemetry::metrics::Refusal;
pub use budget::{LOOK_INTERVAL, WaitBudget};
pub use shedding::{SCAN_INTERVAL, Shedding};
pub use stall::{PoolSample, StallWatch};

/// Even with no waiting allowed, a request that got a slot must be answered some time.
const FAIL_FAST_QUEUE_TIME: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy)]
pub struct QueueLimits {
    pub capacity: usize,
    pub max_waiting: usize,
    pub max_waiting_bytes: u64,
}

/// What operators see of the queue.
#[derive(Debug, Clone, Copy)]
pub struct QueueState {
    pub depth: usize,
    pub capacity: usize,
    pub budget: Duration,
    pub ceiling: Duration,
}

impl QueueState {
    pub fn slots_available(&self) -> usize {
        self.capacity - self.depth
    }
}

/// A queued request holds a slot until a worker takes it. A waiting one has no slot yet.
pub struct Admission {
    limits: QueueLimits,
    pub budget: WaitBudget,
    pub shedding: Shedding,
    pub stall: StallWatch,
    pub queued: usize,
    waiting: usize,
    waiting_bytes: u64,
}

impl Admission {
    pub fn new(limits: QueueLimits, max_wait: Duration) -> Self {
        Self {
            limits,
            budget: WaitBudget::new(max_wait),
            shedding: Shedding::default(),
            stall: StallWatch::default(),
            queued: 0,
            waiting: 0,
            waiting_bytes: 0,
        }
    }

    pub fn has_free_slot(&self) -> bool {
        self.queued < self.limits.capacity
    }

    pub fn waiting(&self) -> usize {
        self.waiting
    }

    /// How long a request that arrives now may spend waiting and queued.
    pub fn patience(&self) -> Duration {
        Some(self.budget.current())
            .filter(|budget| !budget.is_zero())
            .unwrap_or(FAIL_FAST_QUEUE_TIME)
    }

    /// Gives a request that found no slot a place among the waiting.
    pub fn start_waiting(&mut self, body_len: u64) -> Result<(), Refusal> {
        if self.budget.ceiling().is_zero() {
            return Err(Refusal::QueueFull);
        } else if self.waiting >= self.limits.max_waiting {
            return Err(Refusal::WaitingFull);
        } else if body_len
            > self
                .limits
                .max_waiting_bytes
                .saturating_sub(self.waiting_bytes)
        {
            return Err(Refusal::WaitingBytes);
        }
        self.waiting += 1;
        self.waiting_bytes += body_len;
        Ok(())
    }

    /// For a request that must change queues. It has been admitted, so no cap applies.
    pub fn return_to_waiting(&mut self, body_len: u64) {
        self.queued -= 1;
        self.waiting += 1;
        self.waiting_bytes += body_len;
    }

    pub fn stop_waiting(&mut self, body_len: u64) {
        self.waiting -= 1;
        self.waiting_bytes -= body_len;
    }

    pub fn state(&self) -> QueueState {
        QueueState {
            depth: self.queued,
            capacity: self.limits.capacity,
            budget: self.budget.current(),
            ceiling: self.budget.ceiling(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: QueueLimits = QueueLimits {
        capacity: 1,
        max_waiting: 3,
        max_waiting_bytes: 100,
    };

    #[test]
    fn waiting_is_capped_by_count_and_bodies_also_by_bytes() {
        let mut admission = Admission::new(LIMITS, Duration::from_secs(1));
        let outcomes = [100, 1, 0, 0, 0].map(|body_len| admission.start_waiting(body_len).err());
        assert_eq!(
            outcomes,
            [
                None,
                Some(Refusal::WaitingBytes),
                None,
                None,
                Some(Refusal::WaitingFull)
            ]
        );
        admission.stop_waiting(100);
        assert_eq!(admission.start_waiting(100), Ok(()));
    }

    #[test]
    fn without_a_budget_nothing_waits_and_a_slot_lasts_a_minute() {
        let mut admission = Admission::new(LIMITS, Duration::ZERO);
        assert_eq!(admission.start_waiting(0), Err(Refusal::QueueFull));
        assert_eq!(admission.patience(), Duration::from_secs(60));
    }
}
