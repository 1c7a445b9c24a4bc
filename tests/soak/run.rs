//! The course of one mode's soak: a storm, a calm in which the workers grow old, and a storm.

use std::sync::Mutex;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use test_support::wait_until;

use crate::chaos::{BLOWS, Chaos};
use crate::settings::Settings;
use crate::stage::{Mode, Stage};
use crate::tally::{COUNTS, Tally};
use crate::traces::Traces;
use crate::vitals::{Baseline, OF_SERVER, OF_WORKERS};
use crate::{losses, traffic};

pub struct Report {
    pub figures: Vec<(&'static str, String)>,
    pub faults: Vec<String>,
}

struct Run<'a> {
    stage: &'a Stage,
    settings: &'a Settings,
    tally: &'a Mutex<Tally>,
    start: Instant,
    rng: Rng,
    chaos: Chaos,
    traces: Traces,
}

impl Run<'_> {
    /// Whether the run is in its first `percent`. The first wrong answer ends it.
    fn is_before(&self, percent: u32) -> bool {
        let is_sound = self.tally.lock().unwrap().faults.is_empty();
        is_sound && self.start.elapsed() < self.settings.duration * percent / 100
    }

    fn pass_time(&mut self, time: Duration) {
        sleep(time);
        self.traces.gather(&self.stage.collector);
    }

    /// Deals `blows` at least, however slow the machine is.
    fn storm(&mut self, until_percent: u32, mut blows: usize) {
        let longest_gap = (self.settings.duration / 20).min(Duration::from_secs(2));
        let (mut rng, mut round) = (self.rng.fork(), Vec::new());
        traffic::during(
            (self.stage, self.settings, self.tally),
            self.rng.fork(),
            || {
                while blows > 0 || self.is_before(until_percent) {
                    if round.is_empty() {
                        round.extend(BLOWS);
                        rng.shuffle(&mut round);
                    }
                    self.pass_time(longest_gap.mul_f64(rng.f64()));
                    self.chaos
                        .strike(self.stage, round.pop().unwrap(), &mut rng);
                    blows = blows.saturating_sub(1);
                }
            },
        );
    }

    /// Lasts until the clients have seen this many `renewals` of each certificate from an authority.
    fn calm(&mut self, until_percent: u32, renewals: usize) {
        traffic::during(
            (self.stage, self.settings, self.tally),
            self.rng.fork(),
            || {
                while self.is_before(until_percent) {
                    self.pass_time(Duration::from_millis(100));
                }
                wait_until("some traffic of every kind", || {
                    let tally = self.tally.lock().unwrap();
                    tally.is_varied(self.stage) || !tally.faults.is_empty()
                });
                wait_until("the certificates to be renewed", || {
                    let is_sound = self.tally.lock().unwrap().faults.is_empty();
                    self.stage.renewals().all(|count| count >= renewals) || !is_sound
                });
            },
        );
    }
}

pub fn soak(mode: Mode, settings: &Settings) -> Report {
    let (stage, tally) = (Stage::start(mode, settings), Mutex::<Tally>::default());
    let mut run = Run {
        stage: &stage,
        settings,
        tally: &tally,
        start: Instant::now(),
        rng: Rng::with_seed(settings.seed ^ ((mode as u64) << 60)),
        chaos: Chaos::default(),
        traces: Traces::default(),
    };
    let mut faults = Vec::new();

    run.storm(25, BLOWS.len());
    run.calm(40, 0);
    let pool = stage.whole_pools();
    let server = Baseline::take(&stage, &OF_SERVER, settings.judges_memory());
    let workers = Baseline::take(&stage, &OF_WORKERS, settings.judges_memory());
    run.calm(70, 2);
    // The default pool grows and shrinks. A death in it would still show in the log.
    if mode != Mode::Defaults {
        assert_eq!(
            stage.whole_pools(),
            pool,
            "a process was replaced in the calm"
        );
    }
    let mut vitals = workers.compare(&stage, &mut faults);
    run.storm(98, 2);
    vitals.extend(server.compare(&stage, &mut faults));

    let (chaos, mut traces) = (run.chaos, run.traces);
    let (tally, takers) = (
        tally.into_inner().unwrap(),
        stage.journal.takers(&mut faults),
    );
    faults.extend(losses::other_deaths(&stage.server.log(), &chaos));
    faults.extend(losses::unexcused(&tally.losses, &chaos.deaths, &takers));
    faults.extend_from_slice(&tally.faults);
    faults.iter().for_each(|fault| eprintln!("{mode}: {fault}"));
    let renewals = stage.renewals().sum();
    drop(stage.server);
    traces.gather(&stage.collector);
    faults.extend(traces.faults(&tally.sampled, &chaos.deaths, &takers));

    let counts = [
        ("right bodies, MB", tally.bytes / 1_000_000),
        ("traced", tally.sampled.len()),
        ("renewals", renewals),
        ("reloads", chaos.reloads),
        ("killed workers", chaos.workers),
        ("killed prototypes", chaos.prototypes),
        ("lost", tally.losses.len()),
        ("faults", faults.len()),
    ];
    let mut figures = vec![("TLS", stage.trust.is_some().to_string())];
    figures.extend(COUNTS.map(|(name, count)| (name, tally.count(count).to_string())));
    figures.extend(counts.map(|(name, count)| (name, count.to_string())));
    figures.extend(vitals);
    Report { figures, faults }
}
