//! Which resident worker to replace next, so that OPcache can restart. It reads no clock and does
//! no I/O.
//!
//! OPcache restarts when a process starts a request while no other uses the cache. A resident
//! worker is one request for life: it holds the cache throughout, or, if it booted while a restart
//! was pending, never uses it. So first the holders are replaced. Once they have exited, the
//! successor of an uncached worker restarts the cache, and the other uncached ones follow.

use std::time::Duration;

use shm_proto::notice::OpcacheState;

use crate::pools::notices::Restart;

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
    pub(super) index: usize,
    pub(super) duty: Duty,
    pub(super) cache: CacheUse,
}

#[derive(Default)]
pub(super) struct RestartPlan {
    /// The index of a successor that should boot into a fresh cache.
    trial: Option<usize>,
    failed_trials: u32,
    paused_until: Duration,
}

impl RestartPlan {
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
        index: usize,
        seen: OpcacheState,
        now: Duration,
    ) -> CacheUse {
        let on_trial = self.trial.take_if(|&mut trial| trial == index).is_some();
        if seen.cached && seen.pending.is_none() {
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
        match seen.cached {
            true => CacheUse::Holds,
            false => CacheUse::Uncached,
        }
    }
}

#[cfg(test)]
mod tests {
    use shm_proto::notice::RestartReason;

    use super::*;

    /// A pool and its OPcache, one second at a time. It starts with a restart pending.
    #[derive(Default)]
    struct Model {
        restart_plan: RestartPlan,
        /// Each with the second at which a leaving one exits.
        members: Vec<(Member, u64)>,
        restarted: bool,
        bootstrap_resets: bool,
        /// How long a worker takes to leave.
        linger: u64,
        /// The second of each replacement, and what it replaced.
        replaced: Vec<(u64, CacheUse)>,
    }

    impl Model {
        fn run(mut self, workers: usize, seconds: u64) -> Self {
            (0..workers).for_each(|index| self.add(index, CacheUse::Holds));
            for second in 0..seconds {
                self.members.retain(|&(_, exit)| second < exit);
                let members: Vec<_> = self.members.iter().map(|&(member, _)| member).collect();
                let restart = if self.restarted {
                    Restart::Done
                } else {
                    Restart::Pending
                };
                if let Some(old) =
                    self.restart_plan
                        .next(&members, restart, Duration::from_secs(second))
                {
                    self.replace(old, workers + self.replaced.len(), second);
                }
            }
            self
        }

        fn add(&mut self, index: usize, cache: CacheUse) {
            let duty = Duty::Serving;
            self.members.push((Member { index, duty, cache }, u64::MAX));
        }

        fn replace(&mut self, old: Member, index: usize, second: u64) {
            self.restart_plan.begin(old, index);
            let cached = self.restarted || self.count(CacheUse::Holds) == 0;
            self.restarted = cached && !self.bootstrap_resets;
            let seen = OpcacheState {
                cached,
                pending: (!self.restarted).then_some(RestartReason::Reset),
                ..OpcacheState::default()
            };
            let cache = self
                .restart_plan
                .judge_boot(index, seen, Duration::from_secs(second));
            for (member, exit) in self.members.iter_mut().filter(|it| it.0.index == old.index) {
                (member.duty, *exit) = (Duty::Leaving, second + self.linger);
            }
            self.add(index, cache);
            self.replaced.push((second, old.cache));
        }

        fn count(&self, cache: CacheUse) -> usize {
            self.members.iter().filter(|it| it.0.cache == cache).count()
        }
    }

    #[test]
    fn holders_go_first_and_the_uncached_only_once_the_last_holder_has_exited() {
        use CacheUse::{Holds, Uncached};
        let model = Model {
            linger: 100,
            ..Model::default()
        }
        .run(2, 1000);
        assert_eq!(
            model.replaced,
            [(0, Holds), (1, Holds), (101, Uncached), (102, Uncached)]
        );
        assert_eq!((model.count(Holds), model.count(Uncached)), (2, 0));
    }

    #[test]
    fn a_bootstrap_that_resets_the_cache_gets_ever_longer_pauses() {
        let model = Model {
            bootstrap_resets: true,
            ..Model::default()
        }
        .run(1, 24 * 3600);
        let attempts = model
            .replaced
            .iter()
            .filter(|it| it.1 == CacheUse::Uncached);
        let seconds: Vec<_> = attempts.map(|it| it.0).collect();
        assert_eq!(seconds, [1, 3, 19, 80, 321, 1282, 5123, 20484, 81925]);
    }

    #[test]
    fn nothing_is_replaced_during_a_boot_or_without_a_restart() {
        let member = |duty, cache| Member {
            index: 0,
            duty,
            cache,
        };
        let next = |members: &[Member], restart| {
            RestartPlan::default().next(members, restart, Duration::ZERO)
        };
        let [holder, uncached] =
            [CacheUse::Holds, CacheUse::Uncached].map(|cache| member(Duty::Serving, cache));
        assert!(next(&[holder], Restart::Pending).is_some());
        assert!(
            next(
                &[holder, member(Duty::Starting, CacheUse::None)],
                Restart::Pending
            )
            .is_none()
        );
        assert!(next(&[holder], Restart::Done).is_none());
        assert!(next(&[holder, uncached], Restart::Never).is_none());
    }
}
