//! The pool as async tasks see it. Their processes are a second crew of each generation, with a
//! queue and flights of their own.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use super::call::{Call, Failure, Recipient};
use super::flights::{Flights, Submission};
use super::{Pool, Rules, now};
use crate::admission::{self, Admission};
use crate::config::Variables;
use crate::tasks::Limits;

pub(super) struct AsyncCrew {
    pub(super) limits: Limits,
    pub(super) bootstrap: Option<std::path::PathBuf>,
    pub(super) rules: Rules,
    pub(super) flights: Mutex<Flights>,
    /// Of all generations. A task that goes back into the queue counts throughout.
    in_flight: AtomicUsize,
}

impl AsyncCrew {
    pub(super) fn new(variables: &Variables, for_requests: &Rules) -> Option<Self> {
        let limits = Limits::new(variables);
        let queue = admission::Limits {
            capacity: limits.queue_capacity,
            max_waiting: 0,
            max_waiting_bytes: 0,
        };
        let rules = for_requests.for_tasks(limits);
        (limits.workers > 0).then(|| Self {
            limits,
            bootstrap: variables.async_bootstrap.clone(),
            flights: Mutex::new(Flights::new(Admission::new(queue, Duration::ZERO), &rules)),
            rules,
            in_flight: AtomicUsize::new(0),
        })
    }

    pub(super) fn in_flight(&self) -> usize {
        self.in_flight.load(Relaxed)
    }
}

/// Takes the tasks of one generation.
#[derive(Clone)]
pub struct Desk {
    pub(super) pool: Arc<Pool>,
    pub(super) generation: u64,
    /// The generation's share of the tasks in flight.
    pub(super) taken: Arc<AtomicUsize>,
}

/// One of the places for tasks in flight. A drain waits for it.
pub struct Place(Desk);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.crew().in_flight.fetch_sub(1, Relaxed);
        self.0.taken.fetch_sub(1, Relaxed);
    }
}

impl Desk {
    fn crew(&self) -> &AsyncCrew {
        (self.pool.async_crew.as_ref()).expect("only a pool with async processes has desks")
    }

    pub fn reserve(&self) -> Option<Place> {
        let crew = self.crew();
        let one_more = |count| (count < crew.limits.in_flight).then_some(count + 1);
        (crew.in_flight.fetch_update(Relaxed, Relaxed, one_more)).ok()?;
        self.taken.fetch_add(1, Relaxed);
        Some(Place(self.clone()))
    }

    pub fn submit(&self, task: Submission) -> Result<Call, Failure> {
        let (recipient, source) = Recipient::new();
        let id = (self.crew().flights.lock()).submit(self.generation, task, recipient, now())?;
        self.pool.dispatcher.wake();
        Ok(Call {
            pool: self.pool.clone(),
            is_task: true,
            id,
            source,
        })
    }

    /// Tells the task that nobody wants its result.
    pub fn release(&self, call: &Call) {
        self.crew().flights.lock().release_task(call.id);
    }

    /// A queued task never starts, and a running one is told to end.
    pub fn cancel(&self, call: &Call) {
        let mut generations = self.pool.generations.lock();
        let taken = self.crew().flights.lock().cancel_task(call.id, now());
        let generation = generations.iter_mut().find(|it| it.id == self.generation);
        if let (Some((seat, ticket)), Some(workers)) =
            (taken, generation.and_then(|it| it.async_workers.as_mut()))
        {
            workers.alert_about(seat, ticket);
            self.pool.dispatcher.wake();
        }
    }
}
