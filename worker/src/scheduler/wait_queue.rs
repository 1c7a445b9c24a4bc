//! Fibers that wait for the same thing, and get it in their order of arrival.

use std::cell::RefCell;
use std::collections::VecDeque;

use super::{FiberId, Outcome, Wait, can_park, current, wait_until, wake, with};

struct QueueEntry {
    id: FiberId,
    /// It has been woken, and has not looked yet.
    called: bool,
}

/// Nothing is handed to a waiter, so one that is ended meanwhile takes nothing with it.
#[derive(Default)]
pub(crate) struct WaitQueue(RefCell<VecDeque<QueueEntry>>);

impl WaitQueue {
    pub(crate) fn len(&self) -> usize {
        self.0.borrow().len()
    }

    /// Waits until one of the `available` things is this fiber's, which must then take it at once.
    pub(crate) fn wait_turn(&self, wait: Wait, available: impl Fn() -> usize) -> Outcome {
        if available() > self.len() && (self.len() == 0 || !can_park()) {
            return Outcome::Done;
        }
        let id = current();
        self.0
            .borrow_mut()
            .push_back(QueueEntry { id, called: false });
        let mut outcome = wait_until(wait, || self.is_turn_of(id, available()));
        let mut waiting = self.0.borrow_mut();
        let place = waiting.iter().position(|waiter| waiter.id == id);
        let place = place.expect("only its own fiber removes an entry");
        waiting.remove(place);
        drop(waiting);
        if outcome == Outcome::TimedOut && place < available() {
            outcome = Outcome::Done;
        }
        if available() > usize::from(outcome == Outcome::Done) {
            self.advance();
        }
        outcome
    }

    /// A waiter whose request is held up by a slow client keeps its share, but delays nobody.
    fn is_turn_of(&self, id: FiberId, available: usize) -> bool {
        let mut waiting = self.0.borrow_mut();
        let next = (waiting.iter().take(available))
            .find(|waiter| waiter.id == id || !with(|scheduler| scheduler.is_held_up(waiter.id)));
        if next.is_some_and(|waiter| waiter.id == id) {
            return true;
        }
        // A newcomer is last, and one that has been called is near the front.
        let own = match waiting.back() {
            Some(last) if last.id == id => waiting.back_mut(),
            _ => waiting.iter_mut().find(|waiter| waiter.id == id),
        };
        own.expect("it is waiting").called = false;
        false
    }

    /// Call it when more has become available.
    pub(crate) fn advance(&self) {
        let mut waiting = self.0.borrow_mut();
        if let Some(waiter) = waiting.iter_mut().find(|waiter| !waiter.called) {
            waiter.called = true;
            wake(waiter.id);
        }
    }
}
