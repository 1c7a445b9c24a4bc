//! The time that the rules have spent on one request.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::stop::Excess;

const TIME_LIMIT: Duration = Duration::from_millis(200);
/// A longer time between two looks at the clock may be a pause of the whole process.
const LONGEST_STRETCH: Duration = Duration::from_millis(50);
const STEPS_PER_LOOK: usize = 16;
const BYTES_PER_STEP: usize = 64;

#[derive(Default)]
pub struct Effort {
    steps: Cell<usize>,
    last_look: Cell<Option<Instant>>,
    spent: Cell<Duration>,
}

impl Effort {
    /// Call it before each piece of work, with the length of the text that it is done on.
    pub fn step(&self, len: usize) -> Result<(), Excess> {
        self.steps.set(self.steps.get() + 1 + len / BYTES_PER_STEP);
        match self.steps.get() < STEPS_PER_LOOK {
            true => Ok(()),
            false => self.look(),
        }
    }

    pub fn look(&self) -> Result<(), Excess> {
        let now = Instant::now();
        let stretch = now - self.last_look.replace(Some(now)).unwrap_or(now);
        self.steps.set(0);
        self.spent
            .set(self.spent.get() + stretch.min(LONGEST_STRETCH));
        match self.spent.get() > TIME_LIMIT {
            true => Err(Excess(
                "the rules have taken more than 200 ms for one request",
            )),
            false => Ok(()),
        }
    }
}
