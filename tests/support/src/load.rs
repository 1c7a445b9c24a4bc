//! Clients that keep a server busy while a test does something to it.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

use crate::wait_until;

/// The clients at work, as seen by the code that runs meanwhile.
#[derive(Default)]
pub struct Load {
    stopped: AtomicBool,
    failed: AtomicBool,
    turns: AtomicUsize,
}

impl Load {
    /// Runs `clients` threads for as long as `meanwhile` takes. Each gets its turn from `client`
    /// and repeats it, with a number that no other turn has. Returns the results of all turns.
    pub fn run<T: Send, Turn: FnMut(usize) -> T>(
        clients: usize,
        client: impl Fn() -> Turn + Sync,
        meanwhile: impl FnOnce(&Self),
    ) -> Vec<T> {
        let load = Self::default();
        let work = || {
            let (mut turn, mut results) = (client(), Vec::new());
            while !load.stopped.load(Relaxed) {
                results.push(turn(load.turns.fetch_add(1, Relaxed)));
            }
            results
        };
        thread::scope(|scope| {
            let guarded = || {
                catch_unwind(AssertUnwindSafe(work))
                    .inspect_err(|_| load.failed.store(true, Relaxed))
            };
            let threads: Vec<_> = (0..clients).map(|_| scope.spawn(guarded)).collect();
            let outcome = catch_unwind(AssertUnwindSafe(|| meanwhile(&load)));
            load.stopped.store(true, Relaxed);
            outcome.unwrap_or_else(|panic| resume_unwind(panic));
            let results = threads.into_iter().map(|thread| thread.join().unwrap());
            results
                .flat_map(|results| results.expect("a client failed"))
                .collect()
        })
    }

    /// How many turns have begun.
    pub fn turns(&self) -> usize {
        self.turns.load(Relaxed)
    }

    /// Waits until `count` more turns have begun.
    #[track_caller]
    pub fn advance(&self, count: usize) {
        let goal = self.turns() + count;
        wait_until("the clients to make progress", || {
            assert!(!self.failed.load(Relaxed), "a client failed");
            self.turns() >= goal
        });
    }
}
