//! Sums refusals up into episodes, so that an overload logs a line a minute, not one a request.

use std::time::Duration;

pub const SCAN_INTERVAL: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

/// Counts by the first four [`super::Refusal`]s.
pub type Refused = [u64; 4];

#[derive(Debug, PartialEq, Eq)]
pub enum SheddingEvent {
    Started(Refused),
    Continues {
        now: u64,
        episode: Refused,
    },
    Stopped {
        episode: Refused,
        duration: Duration,
    },
}

struct Overload {
    refused: Refused,
    began: Duration,
    last_refusal: Duration,
    last_line: Duration,
}

#[derive(Default)]
pub struct Shedding {
    total: u64,
    since_scan: Refused,
    episode: Option<Overload>,
}

impl Shedding {
    pub fn count(&mut self, reason: super::Refusal) {
        if let Some(count) = self.since_scan.get_mut(reason as usize) {
            *count += 1;
            self.total += 1;
        }
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn is_quiet(&self) -> bool {
        self.episode.is_none() && self.since_scan == [0; 4]
    }

    pub fn scan(&mut self, now: Duration) -> Option<SheddingEvent> {
        let refused = std::mem::take(&mut self.since_scan);
        let total = refused.iter().sum();
        if total == 0 {
            let over = self
                .episode
                .take_if(|episode| now - episode.last_refusal >= MINUTE)?;
            return Some(SheddingEvent::Stopped {
                episode: over.refused,
                duration: over.last_refusal - over.began,
            });
        }
        let Some(episode) = &mut self.episode else {
            self.episode = Some(Overload {
                refused,
                began: now,
                last_refusal: now,
                last_line: now,
            });
            return Some(SheddingEvent::Started(refused));
        };
        episode.refused = std::array::from_fn(|reason| episode.refused[reason] + refused[reason]);
        episode.last_refusal = now;
        (now - episode.last_line >= MINUTE).then(|| {
            episode.last_line = now;
            SheddingEvent::Continues {
                now: total,
                episode: episode.refused,
            }
        })
    }
}

impl SheddingEvent {
    pub fn log(&self, queue: &super::QueueState) {
        let super::QueueState {
            depth: queue_depth,
            capacity: queue_capacity,
            ..
        } = *queue;
        let admission_slots_available = queue.slots_available();
        let [wait_budget_us, wait_budget_ceiling_us] =
            [queue.budget, queue.ceiling].map(|time| time.as_micros() as u64);
        macro_rules! episode_line {
            ($level:ident, $counts:expr, $($rest:tt)*) => {
                tracing::$level!(
                    episode_refused = $counts.iter().sum::<u64>(),
                    episode_refused_queue_full = $counts[0],
                    episode_refused_wait_timeout = $counts[1],
                    episode_refused_waiting_full = $counts[2],
                    episode_refused_waiting_bytes = $counts[3],
                    queue_depth,
                    admission_slots_available,
                    $($rest)*
                )
            };
        }
        match *self {
            Self::Started(refused) => tracing::warn!(
                refused = refused.iter().sum::<u64>(),
                refused_queue_full = refused[0],
                refused_wait_timeout = refused[1],
                refused_waiting_full = refused[2],
                refused_waiting_bytes = refused[3],
                queue_depth,
                queue_capacity,
                admission_slots_available,
                wait_budget_us,
                wait_budget_ceiling_us,
                "PHP admission has started shedding requests under overload"
            ),
            Self::Continues { now, episode } => episode_line!(
                warn,
                episode,
                refused = now,
                queue_capacity,
                wait_budget_us,
                wait_budget_ceiling_us,
                "PHP admission is still shedding requests under overload"
            ),
            Self::Stopped { episode, duration } => episode_line!(
                info,
                episode,
                duration_ms = duration.as_millis() as u64,
                "PHP admission has stopped shedding requests"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pools::admission::Refusal;

    #[test]
    fn an_episode_logs_its_start_a_line_a_minute_and_its_end() {
        let mut shedding = Shedding::default();
        let mut lines = Vec::new();
        for second in 0..200 {
            if (10..=80).contains(&second) {
                shedding.count(Refusal::WaitTimeout);
            }
            shedding.count(Refusal::ShuttingDown);
            lines.extend(
                shedding
                    .scan(Duration::from_secs(second))
                    .map(|line| (second, line)),
            );
        }
        let expected = [
            (10, SheddingEvent::Started([0, 1, 0, 0])),
            (
                70,
                SheddingEvent::Continues {
                    now: 1,
                    episode: [0, 61, 0, 0],
                },
            ),
            (
                140,
                SheddingEvent::Stopped {
                    episode: [0, 71, 0, 0],
                    duration: Duration::from_secs(70),
                },
            ),
        ];
        assert_eq!(lines, expected);
        assert!(shedding.is_quiet());
    }
}
