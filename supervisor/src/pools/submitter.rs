//! The pool as async tasks see it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::group::TASKS;
use super::request_table::RequestTable;
use super::{Call, Failure, Pool, Submission, now};

/// Takes the tasks of one generation.
#[derive(Clone)]
pub struct TaskSubmitter {
    pub(super) pool: Arc<Pool>,
    pub(super) generation: u64,
    /// The generation's share of the tasks in flight.
    pub(super) taken: Arc<AtomicUsize>,
}

/// One of the places for tasks in flight. A drain waits for it.
pub struct QueuePlace(TaskSubmitter);

impl Drop for QueuePlace {
    fn drop(&mut self) {
        self.0.pool.tasks_in_flight.fetch_sub(1, Relaxed);
        self.0.taken.fetch_sub(1, Relaxed);
    }
}

impl TaskSubmitter {
    pub fn reserve(&self) -> Option<QueuePlace> {
        let limit = self.pool.settings.tasks.max_in_flight();
        let one_more = |count| (count < limit).then_some(count + 1);
        (self
            .pool
            .tasks_in_flight
            .fetch_update(Relaxed, Relaxed, one_more))
        .ok()?;
        self.taken.fetch_add(1, Relaxed);
        Some(QueuePlace(self.clone()))
    }

    pub fn submit(&self, task: Submission) -> Result<Call, Failure> {
        Call::start(&self.pool, TASKS, self.generation, task)
    }

    /// Tells the task that nobody wants its result.
    pub fn release(&self, call: &Call) {
        call.change(RequestTable::release_task);
    }

    /// A queued task never starts, and a running one is told to end.
    pub fn cancel(&self, call: &Call) {
        let mut generations = self.pool.generations.lock();
        let taken = call
            .change(|table, id| table.cancel_task(id, now()))
            .flatten();
        let generation = generations.iter_mut().find(|it| it.id == self.generation);
        if let (Some((index, ticket)), Some(workers)) =
            (taken, generation.and_then(|it| it.workers.get_mut(TASKS)))
        {
            workers.alert_about(index, ticket);
            self.pool.dispatcher.wake();
        }
    }
}
