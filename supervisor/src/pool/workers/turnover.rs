//! Which resident worker to replace next, so that OPcache can restart. It reads no clock and does
//! no I/O.
//!
//! OPcache restarts when a process starts a request while no other uses the cache. A resident
//! worker is one request for life: it holds the cache throughout, or, if it booted while a restart
//! was pending, never uses it. So first the holders are replaced. Once they have exited, the
//! successor of an uncached worker restarts the cache, and the other uncached ones follow.

use std::time::Duration;

use shm_proto::notice::OpcacheState;

use crate::pool::notices::Restart;

/// The pause after the second restart in a row that gained nothing. Each further one is longer.
const FIRST_PAUSE: Duration = Duration::from_secs(15);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum CacheUse {
    /// Not resident, not booted yet, or without OPcache.
    None,
    Holds,
    Uncached,
}

impl CacheUse {
    pub(super) fn must_go(self, restart: Restart) -> bool {
        match self {
            Self::None => false,
            Self::Holds => restart == Restart::Pending,
            Self::Uncached => restart != Restart::Never,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Duty {
    Starting,
    Serving,
    Leaving,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Member {
    pub(super) seat: usize,
    pub(super) duty: Duty,
    pub(super) cache: CacheUse,
}

#[derive(Default)]
pub(super) struct Turnover {
    /// The seat of a successor that should boot into a fresh cache.
    trial: Option<usize>,
    failed_trials: u32,
    paused_until: Duration,
}

impl Turnover {
    pub(super) fn next(
        &self,
        members: &[Member],
        restart: Restart,
        now: Duration,
    ) -> Option<Member> {
        if now < self.paused_until || members.iter().any(|it| it.duty == Duty::Starting) {
            return None;
        }
        let due = || members.iter().filter(|it| it.cache.must_go(restart));
        let first = match due().any(|it| it.cache == CacheUse::Holds) {
            true => CacheUse::Holds,
            false => CacheUse::Uncached,
        };
        (due().copied()).find(|it| it.cache == first && it.duty == Duty::Serving)
    }

    pub(super) fn begin(&mut self, replaced: Member, successor: usize) {
        self.trial = (replaced.cache == CacheUse::Uncached).then_some(successor);
    }

    /// Takes what a worker saw of OPcache at the end of its bootstrap.
    pub(super) fn judge_boot(
        &mut self,
        seat: usize,
        seen: OpcacheState,
        now: Duration,
    ) -> CacheUse {
        let on_trial = self.trial.take_if(|&mut trial| trial == seat).is_some();
        let cached = seen.pending.is_none();
        if cached && seen.pending.is_none() {
            (self.failed_trials, self.paused_until) = (0, Duration::ZERO);
        } else if on_trial {
            self.failed_trials += 1;
            if let Some(repeats) = self.failed_trials.checked_sub(2) {
                let pause = FIRST_PAUSE.saturating_mul(4u32.saturating_pow(repeats));
                self.paused_until = now + pause;
                tracing::warn!(
                    retry_seconds = pause.as_secs(),
                    "New workers do not get a working OPcache; check whether the bootstrap resets or fills it"
                );
            }
        }
        match cached {
            true => CacheUse::Holds,
            false => CacheUse::Uncached,
        }
    }
}
