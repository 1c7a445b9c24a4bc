//! Tasks that wait for the same thing, and get it in their order of arrival.

use std::cell::RefCell;
use std::collections::VecDeque;

use super::{Outcome, TaskId, Wait, current, wait_until, wake};

/// Nothing is handed to a waiter, so one that is ended meanwhile takes nothing with it.
#[derive(Default)]
pub(crate) struct Line(RefCell<VecDeque<TaskId>>);

impl Line {
    pub(crate) fn len(&self) -> usize {
        self.0.borrow().len()
    }

    /// Waits until one of the `available` things is this task's, which must then take it at once.
    pub(crate) fn wait_turn(&self, wait: Wait, available: impl Fn() -> usize) -> Outcome {
        if available() > self.len() {
            return Outcome::Done;
        }
        let id = current();
        self.0.borrow_mut().push_back(id);
        let outcome = wait_until(wait, || self.0.borrow()[0] == id && available() > 0);
        let mut waiting = self.0.borrow_mut();
        let place = waiting.iter().position(|&waiter| waiter == id);
        waiting.remove(place.expect("only its own task removes an entry"));
        drop(waiting);
        if available() > usize::from(outcome == Outcome::Done) {
            self.advance();
        }
        outcome
    }

    /// Call it when more has become available.
    pub(crate) fn advance(&self) {
        self.0.borrow().front().copied().into_iter().for_each(wake);
    }
}
