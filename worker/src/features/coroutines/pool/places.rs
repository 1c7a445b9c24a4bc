//! A pool's size limit. A connection has a place from before it is opened until it is closed.

use std::cell::Cell;
use std::rc::Rc;

use crate::scheduler::WaitQueue;

#[derive(Default)]
pub(super) struct Places {
    pub(super) total: usize,
    taken: Cell<usize>,
    /// For a free place or an idle connection.
    pub(super) waiting: WaitQueue,
}

/// Dropping it frees the place, so no error can lose one.
pub(super) struct Place(Rc<Places>);

impl Places {
    pub(super) fn new(total: usize) -> Rc<Self> {
        Rc::new(Self {
            total,
            ..Self::default()
        })
    }

    pub(super) fn free(&self) -> usize {
        self.total - self.taken.get()
    }

    pub(super) fn take(self: &Rc<Self>) -> Option<Place> {
        (self.free() > 0).then(|| {
            self.taken.set(self.taken.get() + 1);
            Place(self.clone())
        })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.taken.set(self.0.taken.get() - 1);
        self.0.waiting.advance();
    }
}
