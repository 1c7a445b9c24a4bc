//! What one feature costs a workload, from two servers that differ in nothing else.

use test_support::{Endpoint, ServerBuilder};

use crate::contender::{Contender, Entrant, Workers};
use crate::contest::Settings;
use crate::load::{Sample, measure};
use crate::stage::Stage;
use crate::table::median;

pub struct Comparison {
    /// Without the feature, then with it.
    pairs: Vec<[Sample; 2]>,
}

impl Comparison {
    /// Each round has new processes, since two copies of one server can differ by several percent.
    /// `inspect` gets the internal server of the one with the feature, after each round.
    pub fn run(
        stage: &Stage,
        off_and_on: [&ServerBuilder; 2],
        settings: &Settings,
        mut inspect: impl FnMut(&dyn Endpoint),
    ) -> Self {
        let round = |_| {
            let servers = off_and_on.map(|it| {
                // A first, slow second must not void a run.
                let builder = it.clone();
                builder.start_ready(&stage.site)
            });
            let internal = servers[1].internal();
            let entrants = servers.map(|server| Entrant {
                contender: Contender::Oxphp,
                workers: Workers { http: 1, php: 2 },
                masters: vec![server.supervisor()],
                server: Box::new(server),
            });
            // Short runs, each server first in turn, so that both meet the same disturbances.
            let pair = |turn: usize| {
                let [first, second] =
                    [turn, turn + 1].map(|it| measure(stage, &entrants[it % 2], 1));
                let mut pair = [first?, second?];
                pair.rotate_left(turn % 2);
                Some(pair)
            };
            let wanted = settings.seconds as usize;
            let attempts = (0..2 * wanted + 2).filter_map(pair);
            let pairs: Vec<_> = attempts.skip(1).take(wanted).collect();
            assert_eq!(pairs.len(), wanted, "too many rounds were void");
            inspect(&internal);
            pairs
        };
        let pairs = (0..settings.rounds).flat_map(round).collect();
        Self { pairs }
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
