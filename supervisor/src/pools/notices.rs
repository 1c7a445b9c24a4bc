//! Log lines on behalf of PHP processes.

use std::time::Duration;

use shm_proto::notice::{Deadlock, Level, LogLine, OpcacheState, RestartReason};

pub(super) fn log(line: &LogLine, worker_id: Option<usize>) {
    let error = line.php_error.as_ref();
    macro_rules! at {
        ($level:ident) => {
            tracing::$level!(
                target: "php",
                worker_id,
                request_id = line.request_id,
                php_error_type = error.map(|error| &error.kind),
                php_file = error.map(|error| &error.file),
                php_line = error.map(|error| error.line),
                "{}",
                line.message
            )
        };
    }
    match line.level {
        Level::Debug => at!(debug),
        Level::Info => at!(info),
        Level::Warn => at!(warn),
        Level::Error => at!(error),
    }
}

/// Where a generation's OPcache stands with restarts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Restart {
    Never,
    Pending,
    Done,
}

/// Turns what workers report of OPcache into one pair of lines for each restart.
#[derive(Default)]
pub(super) struct OpcacheLog {
    restarts: [u64; 3],
    pending_since: Option<Duration>,
    warned: bool,
}

impl OpcacheLog {
    pub(super) fn restart(&self) -> Restart {
        match (self.pending_since, self.restarts) {
            (Some(_), _) => Restart::Pending,
            (None, [0, 0, 0]) => Restart::Never,
            (None, _) => Restart::Done,
        }
    }

    pub(super) fn observe(&mut self, state: OpcacheState, now: Duration) {
        use RestartReason::{HashOverflow, OutOfMemory, Reset};
        for reason in [Reset, OutOfMemory, HashOverflow] {
            let seen = state.restarts[reason as usize];
            if seen > self.restarts[reason as usize] {
                self.restarts[reason as usize] = seen;
                let waited_ms = (now - self.scheduled(reason, now)).as_millis() as u64;
                tracing::info!(waited_ms, "OPcache restart done");
                (self.pending_since, self.warned) = (None, false);
            }
        }
        // A report with lower counts is of a restart that has happened since.
        if let Some(reason) = state.pending.filter(|_| state.restarts == self.restarts) {
            self.scheduled(reason, now);
        }
    }

    fn scheduled(&mut self, reason: RestartReason, now: Duration) -> Duration {
        *self.pending_since.get_or_insert_with(|| {
            let reason = match reason {
                RestartReason::Reset => "opcache_reset()",
                RestartReason::OutOfMemory => "out of memory",
                RestartReason::HashOverflow => "hash overflow",
            };
            tracing::info!(reason, "OPcache restart scheduled");
            now
        })
    }

    /// `holders` counts the workers that have used the cache for at least the given time.
    pub(super) fn warn_if_overdue(
        &mut self,
        patience: Duration,
        now: Duration,
        holders: impl FnOnce(Duration) -> usize,
    ) {
        let Some(waited) = self.pending_since.map(|since| now - since) else {
            return;
        };
        let holders = holders(waited);
        if holders > 0
            && !patience.is_zero()
            && waited >= patience
            && !std::mem::replace(&mut self.warned, true)
        {
            tracing::warn!(
                holders,
                "OPcache restart is still waiting for running requests"
            );
        }
    }
}

pub(super) fn log_deadlock(deadlock: &Deadlock) {
    tracing::warn!(
        event = "shared.deadlock_detected",
        start_thread = deadlock.waiting_worker,
        holder_thread = deadlock.holding_worker,
        mutex_ids = ?deadlock.mutexes,
        "Shared mutexes are deadlocked"
    );
}
