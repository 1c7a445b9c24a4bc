//! Memory and descriptors of a server at rest, which must not grow from one rest to a later one.

use std::fs;
use std::time::{Duration, Instant};

use test_support::{Process, wait_until};

use crate::errand::Kind;
use crate::stage::{HUNG, Mode, Pool, Stage};

/// A process opens a few descriptors only when it first needs them, such as for tasks. One with
/// hooks opens seven in its first requests, which may come only after the first rest.
const SPARE_DESCRIPTORS: u64 = 8;

#[derive(Clone, Copy)]
pub enum Unit {
    Bytes { spare: u64 },
    Count { spare: u64 },
}

#[derive(Clone, Copy)]
pub struct Gauge {
    pub name: &'static str,
    unit: Unit,
    /// One figure for each process.
    read: fn(&Stage, &[Pool]) -> Vec<u64>,
}

const DESCRIPTORS: Unit = Unit::Count {
    spare: SPARE_DESCRIPTORS,
};

/// What must stay flat through kills and reloads.
pub const OF_SERVER: [Gauge; 4] = [
    Gauge {
        name: "supervisor, MB",
        unit: Unit::Bytes { spare: 16 << 20 },
        read: |stage, _| vec![stage.server.supervisor().anonymous_rss()],
    },
    Gauge {
        name: "supervisor, fds",
        unit: DESCRIPTORS,
        read: |stage, _| vec![stage.server.supervisor().descriptors() as u64],
    },
    Gauge {
        name: "prototype, fds",
        unit: Unit::Count { spare: 0 },
        read: |_, pools| {
            // A reload changes their order.
            vec![pools.iter().map(|pool| pool.0.descriptors() as u64).sum()]
        },
    },
    Gauge {
        name: "shared entries",
        unit: Unit::Count { spare: 0 },
        read: |stage, _| {
            let sharing = stage
                .tenants
                .iter()
                .filter(|it| it.kinds.contains(&Kind::Shared));
            sharing
                .map(|it| stage.front_page(it).parse().unwrap())
                .collect()
        },
    },
];

/// What must stay flat while the same workers live.
pub const OF_WORKERS: [Gauge; 3] = [
    Gauge {
        name: "workers, MB",
        unit: Unit::Bytes { spare: 8 << 20 },
        read: |stage, pool| of_workers(stage, pool, Process::try_anonymous_rss),
    },
    Gauge {
        name: "workers, fds",
        unit: DESCRIPTORS,
        read: |stage, pool| of_workers(stage, pool, |it| Some(it.try_descriptors()? as u64)),
    },
    Gauge {
        name: "temporary files",
        unit: Unit::Count { spare: 0 },
        read: |stage, _| vec![temporary_files(stage)],
    },
];

fn temporary_files(stage: &Stage) -> u64 {
    let mut folders = vec![stage.server.site().tmp()];
    if let Some(pebble) = &stage.pebble {
        let sites = fs::read_dir(pebble.state_dir().join("sites")).unwrap();
        folders.extend(sites.map(|site| site.unwrap().path().join("tmp")));
    }
    let files = folders.iter().flat_map(|it| fs::read_dir(it).unwrap());
    files.count() as u64
}

/// Where workers come and go, the highest figure stands for all.
fn of_workers(stage: &Stage, pools: &[Pool], read: fn(Process) -> Option<u64>) -> Vec<u64> {
    let figures =
        |pools: &[Pool]| Vec::from_iter(pools.iter().flat_map(|it| &it.1).copied().map(read));
    match stage.mode {
        Mode::Defaults => Vec::from_iter(figures(&stage.whole_pools()).into_iter().flatten().max()),
        _ => (figures(pools).into_iter().collect::<Option<_>>()).expect("the workers run"),
    }
}

/// The lowest figures that a gauge has shown during one rest.
pub struct Reading {
    pub gauge: Gauge,
    figures: Vec<u64>,
}

/// Watches a server without clients for `time`, and for longer while `is_settled` is not content.
fn watch(
    stage: &Stage,
    gauges: &[Gauge],
    time: Duration,
    is_settled: impl Fn(&[Reading]) -> bool,
) -> Vec<Reading> {
    // Anything left now is a request, a task or a subscription that hangs, though its client has gone.
    for series in [
        "active_connections",
        "websocket_connections",
        "event_streams",
        "pending_requests",
        "busy_workers",
        "async_tasks_in_flight",
    ] {
        wait_until(&format!("{series} to be 0"), || match stage.total(series) {
            None => stage.mode == Mode::Defaults && series.starts_with("async"),
            Some(value) => value == 0,
        });
    }
    let (pool, start) = (stage.whole_pools(), Instant::now());
    let read = |&gauge: &Gauge| {
        let figures = (gauge.read)(stage, &pool);
        Reading { gauge, figures }
    };
    let mut lowest: Vec<_> = gauges.iter().map(read).collect();
    while start.elapsed() < time || (!is_settled(&lowest) && start.elapsed() < HUNG / 2) {
        std::thread::sleep(Duration::from_millis(250));
        for reading in &mut lowest {
            let now = read(&reading.gauge).figures;
            for (figure, now) in reading.figures.iter_mut().zip(now) {
                *figure = now.min(*figure);
            }
        }
    }
    lowest
}

pub struct Baseline {
    readings: Vec<Reading>,
    judges_memory: bool,
}

impl Baseline {
    pub fn take(stage: &Stage, gauges: &[Gauge], judges_memory: bool) -> Self {
        let readings = watch(stage, gauges, rest_time(judges_memory), |_| true);
        Self {
            readings,
            judges_memory,
        }
    }

    fn has_grown(&self, before: &Reading, after: &Reading) -> bool {
        let spare = match before.gauge.unit {
            Unit::Bytes { .. } if !self.judges_memory => return false,
            Unit::Bytes { spare } | Unit::Count { spare } => spare,
        };
        (before.figures.iter().zip(&after.figures)).any(|(before, after)| *after > before + spare)
    }

    /// Measures again. Returns a row of the table for each gauge.
    pub fn compare(&self, stage: &Stage, faults: &mut Vec<String>) -> Vec<(&'static str, String)> {
        let gauges: Vec<_> = self.readings.iter().map(|it| it.gauge).collect();
        let later = watch(stage, &gauges, rest_time(self.judges_memory), |later| {
            !(self.readings.iter().zip(later)).any(|(before, after)| self.has_grown(before, after))
        });
        let row = |(before, after): (&Reading, &Reading)| {
            let name = before.gauge.name;
            if self.has_grown(before, after) {
                let (before, after) = (&before.figures, &after.figures);
                faults.push(format!("growth of {name}: from {before:?} to {after:?}"));
            }
            (name, format!("{} > {}", before.total(), after.total()))
        };
        self.readings.iter().zip(&later).map(row).collect()
    }
}

/// The supervisor keeps idle threads for ten seconds, and unused memory for some more.
fn rest_time(judges_memory: bool) -> Duration {
    Duration::from_secs(if judges_memory { 16 } else { 0 })
}

impl Reading {
    fn total(&self) -> String {
        let total: u64 = self.figures.iter().sum();
        match self.gauge.unit {
            Unit::Bytes { .. } => format!("{:.1}", total as f64 / 1e6),
            Unit::Count { .. } => total.to_string(),
        }
    }
}
