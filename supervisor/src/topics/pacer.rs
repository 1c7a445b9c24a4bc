//! Wakes the subscribers of a large topic a few at a time.
//!
//! Woken all at once, they would stand in the runtime's queue ahead of every request. This way
//! requests get their turn in between, and what is published meanwhile leaves in the same write.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;

pub(super) const AT_ONCE: usize = 64;

/// `None` while no task is at work.
#[derive(Default)]
pub(super) struct Pacer(Mutex<Option<VecDeque<Waker>>>);

impl Pacer {
    pub(super) fn wake_later(self: &Arc<Self>, reader: Waker) {
        let start = || {
            tokio::spawn(self.clone().run());
            VecDeque::new()
        };
        self.0.lock().get_or_insert_with(start).push_back(reader);
    }

    async fn run(self: Arc<Self>) {
        while let Some(readers) = self.next_readers() {
            readers.into_iter().for_each(Waker::wake);
            tokio::task::yield_now().await;
        }
    }

    fn next_readers(&self) -> Option<Vec<Waker>> {
        let mut waiting = self.0.lock();
        waiting.take_if(|it| it.is_empty());
        (waiting.as_mut()).map(|it| it.drain(..it.len().min(AT_ONCE)).collect())
    }
}
