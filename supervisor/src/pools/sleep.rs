//! When a pool with a minimum of 0 gives up all its processes. Its queue stays, and the next
//! request in it starts a prototype again.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Pool;
use super::group::REQUESTS;

/// It starts out due, so a site that has booted and had no request yet sleeps at once.
#[derive(Default)]
pub(super) struct SleepTimer {
    submitted: u64,
    awake_until: Duration,
}

impl SleepTimer {
    pub(super) fn is_due(&mut self, pool: &Pool, now: Duration) -> bool {
        let group = &pool.groups[REQUESTS];
        if !group.sleeps {
            return false;
        }
        let table = group.table.lock();
        let is_used = std::mem::replace(&mut self.submitted, table.submitted()) != self.submitted
            || table.len() + pool.tasks_in_flight.load(Relaxed) > 0
            || pool.questions.available_permits() == 0;
        if is_used {
            self.awake_until = now + group.idle_time;
        }
        !is_used && now >= self.awake_until
    }
}
