//! How long a request may run.

use php_sapi::TimeLimit;
use shm_proto::channel::CpuLimit;
use shm_proto::control::{Boot, DEFAULT_REQUEST_TIMEOUT_SECONDS};
use shm_proto::monotonic_nanos;

#[derive(Default)]
pub(super) struct Limits {
    /// In wall-clock time.
    pub(super) deadline: Option<u64>,
    /// Whether that is `REQUEST_TIMEOUT_SECONDS`, and not `max_execution_time`.
    pub(super) is_servers_deadline: bool,
    pub(super) cpu: Option<CpuLimit>,
    began: Option<u64>,
    has_own_limit: bool,
}

fn after(start: u64, seconds: u64) -> Option<u64> {
    (seconds > 0).then(|| start.saturating_add(seconds.saturating_mul(1_000_000_000)))
}

impl Limits {
    pub(super) fn restart(&mut self, boot: &Boot, limit: TimeLimit) {
        self.has_own_limit |= limit.is_own;
        // A bound that the operator has set is meant to hold whatever php.ini says.
        let overrules = boot.request_timeout_seconds.is_some() && !self.has_own_limit;
        // Requests that overlap cannot be told apart in their process's CPU time.
        let overlaps = (boot.resident.as_ref()).is_some_and(|it| it.snapshot.is_none());
        if limit.seconds == 0 && (overlaps || !overrules) {
            (self.deadline, self.cpu) = (None, None);
            return;
        }
        let now = monotonic_nanos();
        let own = after(now, limit.seconds);
        if overlaps {
            self.deadline = own;
            return;
        }
        let timeout = (boot.request_timeout_seconds).unwrap_or(DEFAULT_REQUEST_TIMEOUT_SECONDS);
        let bound = after(*self.began.get_or_insert(now), timeout);
        self.is_servers_deadline = overrules || bound > own;
        self.deadline = if self.is_servers_deadline {
            bound
        } else {
            bound.and(own)
        };
        self.cpu = CpuLimit::new(now, limit.seconds);
    }
}
