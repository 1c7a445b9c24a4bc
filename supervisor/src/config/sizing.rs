//! The sizes of the pool, the queue and the I/O runtime.

use super::cpus::Cpus;
use super::parse::{self, Parsed};
use super::{Report, Settings, SiteSettings};

const SLOTS_PER_WORKER: usize = 128;

/// Guesses at what a worker with a framework takes, and what OPcache and the supervisor take.
const WORKER_MEMORY: u64 = 64 << 20;
const SHARED_MEMORY: u64 = 128 << 20;

/// `PHP_WORKERS` as written. 0 asks for a size from the CPU count.
#[derive(Debug, Clone, Copy)]
pub enum PoolSize {
    Fixed(usize),
    Scaling(usize, usize),
}

impl PoolSize {
    pub fn parse(text: &str) -> Parsed<Self> {
        let count = |text: &str| parse::between::<usize, 0, 4096>(text.trim());
        let size = match text.split_once(':') {
            None => count(text).map(Self::Fixed),
            Some((min, max)) => count(min).and_then(|min| Ok(Self::Scaling(min, count(max)?))),
        };
        match size.map_err(|expected| format!("{expected}, or two of them as MIN:MAX"))? {
            Self::Scaling(min, max @ 1..) if min > max => Err("MIN is above MAX".into()),
            size => Ok(size),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Sizing {
    pub cpus: Cpus,
    /// While it is awake.
    pub min_workers: usize,
    /// Whether an idle pool gives up all its processes.
    pub sleeps: bool,
    pub max_workers: usize,
    pub tokio_workers: usize,
    pub queue_capacity: usize,
    pub queue_max_waiting: usize,
    php_workers_auto: bool,
    tokio_workers_auto: bool,
}

impl Sizing {
    pub(super) fn new(
        settings: &Settings,
        site: &SiteSettings,
        cpus: Cpus,
        memory_limit: Option<u64>,
        report: &mut Report,
    ) -> Self {
        let or = |count: usize, default: usize| if count == 0 { default.max(1) } else { count };
        let pool = &site.pool;
        let half = or(0, cpus.count / 2);
        // In the variable, a minimum of 0 stands for CPU/4.
        let sleeps = matches!(pool.php_workers, Some(PoolSize::Scaling(0, _)))
            && site.written.has("php_workers");
        let (min_workers, max_workers) = match pool.php_workers {
            // Room to grow, so that one slow request or a call to itself never stalls a small machine.
            None => {
                let affordable = memory_limit.map_or(u64::MAX, |limit| {
                    limit.saturating_sub(SHARED_MEMORY) / WORKER_MEMORY
                });
                let wanted = (cpus.count * 4).max(8);
                (half, wanted.min(affordable as usize).max(half).max(2))
            }
            Some(PoolSize::Fixed(count)) => (or(count, half), or(count, half)),
            Some(PoolSize::Scaling(min, max)) => {
                let max = or(max, min.max(cpus.count * 2));
                (
                    or(min, if sleeps { 1 } else { max.min(cpus.count / 4) }),
                    max,
                )
            }
        };
        let connections = settings.listener.max_connections;
        // A large pool's queue must leave connections for static files.
        let slots = (connections / 4).clamp(
            min_workers * SLOTS_PER_WORKER,
            max_workers * SLOTS_PER_WORKER,
        );
        let queue_capacity = or(pool.queue_capacity, slots);
        let queue_max_waiting = or(pool.queue_max_waiting, slots.min(connections / 2));
        let held = min_workers + queue_capacity + queue_max_waiting;
        if held >= connections {
            report.warn(format!(
                "PHP_WORKERS ({min_workers}) + QUEUE_CAPACITY ({queue_capacity}) + QUEUE_MAX_WAITING \
                 ({queue_max_waiting}) = {held} >= MAX_CONNECTIONS ({connections}): under overload, \
                 waiting PHP requests can hold every connection; raise MAX_CONNECTIONS or shorten the queue"
            ));
        }
        Self {
            cpus,
            min_workers,
            sleeps,
            max_workers,
            tokio_workers: or(settings.server.tokio_workers.unwrap_or(0), half),
            queue_capacity,
            queue_max_waiting,
            php_workers_auto: pool.php_workers.is_none(),
            tokio_workers_auto: settings.server.tokio_workers.is_none(),
        }
    }

    pub(super) fn no_workers() -> Self {
        Self {
            cpus: Cpus::detect(),
            min_workers: 0,
            sleeps: false,
            max_workers: 0,
            tokio_workers: 1,
            queue_capacity: 1,
            queue_max_waiting: 0,
            php_workers_auto: false,
            tokio_workers_auto: false,
        }
    }

    pub fn least_workers(&self) -> usize {
        if self.sleeps { 0 } else { self.min_workers }
    }

    /// The starting sizes of the pool and of the runtime, as the log shows them.
    fn labels(&self) -> [String; 2] {
        [
            (self.min_workers, self.php_workers_auto),
            (self.tokio_workers, self.tokio_workers_auto),
        ]
        .map(|(size, auto)| format!("{size}{}", if auto { " (auto)" } else { "" }))
    }

    pub fn log(&self) {
        let [php_workers, tokio_workers] = self.labels();
        tracing::info!(
            cpus = self.cpus.count,
            cpu_source = self.cpus.source,
            host_cpus = self.cpus.host,
            php_workers,
            tokio_workers,
            php_workers_max = self.max_workers,
            "CPU count for default sizing"
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizing(cpus: Cpus, php_workers: &str) -> Sizing {
        let report = &mut Report::default();
        let lookup = |name: &str| (name == "PHP_WORKERS").then(|| php_workers.into());
        let settings = Settings::read(None, &lookup, report);
        Sizing::new(&settings, &settings.sites[0], cpus, None, report)
    }

    fn host(count: usize) -> Cpus {
        Cpus::explain(Some(count), Some(count), Some(count))
    }

    #[test]
    fn a_quota_of_one_on_fourteen_cpus_gives_one_of_each() {
        let sizing = sizing(Cpus::explain(Some(1), Some(14), Some(14)), "");
        let Cpus {
            count,
            source,
            host,
        } = sizing.cpus;
        assert_eq!((count, source, host), (1, "cgroup quota", Some(14)));
        assert_eq!(sizing.labels(), ["1 (auto)", "1 (auto)"]);
    }

    #[test]
    fn eight_cpus_give_four_workers_and_a_quarter_of_the_connections_as_slots() {
        let sizing = sizing(host(8), "");
        let sizes = (
            sizing.min_workers,
            sizing.tokio_workers,
            sizing.queue_capacity,
        );
        assert_eq!((sizing.cpus.source, sizes), ("host", (4, 4, 2500)));
    }

    #[test]
    fn the_source_says_what_lowered_the_count() {
        assert_eq!(Cpus::explain(Some(2), Some(2), Some(8)).source, "affinity");
        assert_eq!(Cpus::explain(Some(2), Some(2), None).source, "unknown");
        let Cpus { count, source, .. } = Cpus::explain(None, None, None);
        assert_eq!((count, source), (4, "unknown"));
    }

    #[test]
    fn an_unset_pool_may_grow_as_far_as_its_memory_limit_holds() {
        let report = &mut Report::default();
        let settings = Settings::read(None, &|_| None, report);
        let limits = [None, Some(512 << 20), Some(1)];
        let maxima = limits.map(|limit| {
            Sizing::new(&settings, &settings.sites[0], host(2), limit, report).max_workers
        });
        assert_eq!(maxima, [8, 6, 2]);
    }

    #[test]
    fn zeros_in_the_pool_size_follow_the_cpu_count() {
        for (written, bounds) in [
            ("0", (4, 4)),
            ("0:0", (2, 16)),
            ("0:1", (1, 1)),
            ("20 : 0", (20, 20)),
        ] {
            let sizing = sizing(host(8), written);
            assert_eq!(
                (sizing.min_workers, sizing.max_workers),
                bounds,
                "{written}"
            );
        }
    }
}
