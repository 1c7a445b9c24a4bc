//! Notices a pool of resident workers that looks idle, and yet takes none of the waiting requests.

use std::time::Duration;

use super::QueueState;

const MINUTE: Duration = Duration::from_secs(60);

/// The pool at one scan. The counts are totals since the server started.
#[derive(Debug, Clone, Copy, Default)]
pub struct PoolSample {
    pub queued: usize,
    pub refused: u64,
    pub finished: u64,
    /// Workers that have booted, and hold no request.
    pub idle: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StallEvent {
    Warning,
    Recovery,
}

struct StallPeriod {
    began: Duration,
    last_suspicion: Duration,
    last_line: Duration,
}

#[derive(Default)]
pub struct StallWatch {
    previous: PoolSample,
    was_suspicious: bool,
    episode: Option<StallPeriod>,
}

impl StallWatch {
    pub fn is_quiet(&self) -> bool {
        self.episode.is_none()
    }

    pub fn is_stalled(&self) -> bool {
        (self.episode.as_ref()).is_some_and(|it| it.last_suspicion - it.began >= MINUTE)
    }

    pub fn scan(&mut self, now: Duration, sample: PoolSample) -> Option<StallEvent> {
        let previous = std::mem::replace(&mut self.previous, sample);
        let progressed = sample.finished > previous.finished;
        let has_work = sample.queued > 0 || sample.refused > previous.refused;
        let suspicious = has_work && sample.idle > 0 && !progressed && sample.finished > 0;
        let repeated = std::mem::replace(&mut self.was_suspicious, suspicious);
        if !suspicious {
            let over = (self.episode).take_if(|it| progressed || now - it.last_suspicion >= MINUTE);
            return over.map(|_| StallEvent::Recovery);
        }
        let Some(episode) = &mut self.episode else {
            self.episode = repeated.then_some(StallPeriod {
                began: now,
                last_suspicion: now,
                last_line: now,
            });
            return repeated.then_some(StallEvent::Warning);
        };
        episode.last_suspicion = now;
        (now - episode.last_line >= MINUTE).then(|| {
            episode.last_line = now;
            StallEvent::Warning
        })
    }
}

impl StallEvent {
    pub fn log(self, queue: &QueueState, workers_idle: usize) {
        match self {
            Self::Warning => tracing::warn!(
                queue_depth = queue.depth,
                queue_capacity = queue.capacity,
                admission_slots_available = queue.slots_available(),
                workers_idle,
                "PHP requests are waiting while the pool has idle workers and got nothing done since the last scan"
            ),
            Self::Recovery => tracing::info!("PHP pool is reaching workers again"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::StallEvent::{Recovery, Warning};
    use super::*;

    const BLOCKED: PoolSample = PoolSample {
        queued: 1,
        refused: 0,
        finished: 1,
        idle: 1,
    };

    /// The lines with their seconds, and the first and last second of the stall.
    type Outcome = (Vec<(u64, StallEvent)>, Option<(u64, u64)>);

    fn run(sample: impl Fn(u64) -> PoolSample) -> Outcome {
        let (mut watch, mut lines, mut stalled) = (StallWatch::default(), Vec::new(), Vec::new());
        for second in 0..300 {
            let line = watch.scan(Duration::from_secs(second), sample(second));
            lines.extend(line.map(|line| (second, line)));
            stalled.extend(watch.is_stalled().then_some(second));
        }
        (lines, stalled.first().copied().zip(stalled.last().copied()))
    }

    #[test]
    fn two_scans_warn_a_further_minute_stalls_and_one_request_clears_it() {
        let outcome = run(|second| PoolSample {
            finished: second.max(150) - 149,
            ..BLOCKED
        });
        let lines = vec![(2, Warning), (62, Warning), (122, Warning), (151, Recovery)];
        assert_eq!(outcome, (lines, Some((62, 150))));
    }

    #[test]
    fn refusals_are_waiting_work_and_a_minute_without_any_clears_the_stall() {
        let outcome = run(|second| PoolSample {
            queued: 0,
            refused: second.min(70),
            ..BLOCKED
        });
        let lines = vec![(2, Warning), (62, Warning), (130, Recovery)];
        assert_eq!(outcome, (lines, Some((62, 129))));
    }

    #[test]
    fn a_short_episode_never_stalls() {
        let outcome = run(|second| PoolSample {
            queued: usize::from(second < 10),
            ..BLOCKED
        });
        assert_eq!(outcome, (vec![(2, Warning), (69, Recovery)], None));
    }

    #[test]
    fn a_busy_slow_or_new_pool_raises_nothing() {
        let healthy: [fn(u64) -> PoolSample; 4] = [
            |_| PoolSample { idle: 0, ..BLOCKED },
            |_| PoolSample {
                finished: 0,
                ..BLOCKED
            },
            |_| PoolSample {
                queued: 0,
                ..BLOCKED
            },
            |second| PoolSample {
                finished: 1 + second / 2,
                ..BLOCKED
            },
        ];
        for sample in healthy {
            assert_eq!(run(sample), (vec![], None));
        }
    }
}
