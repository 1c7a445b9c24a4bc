//! What one feature costs a workload, from two servers that differ in nothing else.

use test_support::Server;

use crate::contender::{Contender, Entrant, Workers};
use crate::contest::Settings;
use crate::load::{Sample, measure};
use crate::stage::Stage;
use crate::table::median;

pub struct Comparison {
    /// Without the feature, then with it.
    pairs: Vec<[Sample; 2]>,
    /// Kept running, so that the caller can read their metrics.
    _entrants: [Entrant; 2],
}

impl Comparison {
    pub fn run(stage: &Stage, off_and_on: [Server; 2], settings: &Settings) -> Self {
        let entrants = off_and_on.map(|server| Entrant {
            contender: Contender::Oxphp,
            workers: Workers { http: 1, php: 2 },
            masters: vec![server.supervisor()],
            server: Box::new(server),
        });
        // Short runs, each server first in turn, so that both meet the same disturbances.
        let pair = |turn: usize| {
            let [first, second] = [turn, turn + 1].map(|it| measure(stage, &entrants[it % 2], 1));
            let mut pair = [first?, second?];
            pair.rotate_left(turn % 2);
            Some(pair)
        };
        let wanted = settings.rounds * settings.seconds as usize;
        let pairs: Vec<_> = (0..2 * wanted + 2)
            .filter_map(pair)
            .skip(1)
            .take(wanted)
            .collect();
        assert_eq!(pairs.len(), wanted, "too many rounds were void");
        Self {
            pairs,
            _entrants: entrants,
        }
    }

    /// The share of requests per second that the feature takes away.
    pub fn loss(&self) -> f64 {
        median((self.pairs.iter()).map(|[off, on]| 1.0 - on.per_second / off.per_second))
    }

    pub fn describe(&self) -> String {
        format!(
            "{:+.1}% requests/s, {:+.0} µs CPU on {:.0} µs",
            -100.0 * self.loss(),
            median((self.pairs.iter()).map(|[off, on]| on.cpu_each - off.cpu_each)),
            median(self.pairs.iter().map(|[off, _]| off.cpu_each)),
        )
    }
}
