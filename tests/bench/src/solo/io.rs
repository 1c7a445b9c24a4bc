//! Many requests that each wait 50 ms on a local peer.

use std::time::Duration;

use test_support::{Endpoint, MariaDb, Postgres, Redis, ServerBuilder};

use super::{Finding, delay};
use crate::contender::{Contender, Entrant, Workers};
use crate::contest::Settings;
use crate::load::{Sample, measure};
use crate::stage::Stage;
use crate::table::median;
use crate::workloads::{Content, ONE_LINE_SCRIPT, Workload};

const CONNECTIONS: usize = 1000;
const IDEAL_PER_SECOND: f64 = CONNECTIONS as f64 / 0.05;

/// Enough PHP-FPM workers to learn what each one more costs.
const TRIAL_WORKERS: [usize; 2] = [16, 64];

struct Trial<'a> {
    stage: Stage,
    builder: &'a ServerBuilder,
    settings: &'a Settings,
}

impl Trial<'_> {
    /// The median of each figure. The first run only opens connections and fills caches.
    fn load(&self, entrant: &Entrant, rounds: usize) -> Sample {
        measure(&self.stage, entrant, 2);
        let runs =
            (0..2 * rounds).filter_map(|_| measure(&self.stage, entrant, self.settings.seconds));
        let samples: Vec<_> = runs.take(rounds).collect();
        assert_eq!(samples.len(), rounds, "too many rounds were void");
        let typical = |figure: fn(&Sample) -> f64| median(samples.iter().map(figure));
        Sample {
            per_second: typical(|sample| sample.per_second),
            cpu_each: typical(|sample| sample.cpu_each),
            p50: typical(|sample| sample.p50),
            p99: typical(|sample| sample.p99),
            pss: Some(typical(|sample| sample.pss.expect("a visible memory map"))),
        }
    }

    fn ours(&self) -> Sample {
        let server = (self.builder.clone().env("RUNTIME_HOOKS", "all"))
            .env("WORKER_MODE_ENABLED", "true")
            .env("ENTRY_FILE", "io.php")
            .env("WORKER_MAX_CONCURRENCY", CONNECTIONS.to_string())
            .env("QUEUE_CAPACITY", CONNECTIONS.to_string())
            .env("TOKIO_WORKERS", "1")
            .workers(1)
            .start_on(&self.stage.site);
        server.get(self.stage.target).assert_status(200);
        let entrant = Entrant {
            contender: Contender::Oxphp,
            workers: Workers { http: 1, php: 1 },
            masters: vec![server.supervisor()],
            server: Box::new(server),
        };
        self.load(&entrant, self.settings.rounds)
    }

    fn php_fpm(&self, php: usize) -> Entrant {
        Contender::NginxFpm.start(&self.settings.oxphp, &self.stage, Workers { http: 1, php })
    }

    /// How many PHP-FPM workers fit into this much memory.
    fn workers_within(&self, bytes: f64) -> usize {
        let [few, many] = TRIAL_WORKERS.map(|php| {
            let entrant = self.php_fpm(php);
            let sample = (0..3).find_map(|_| measure(&self.stage, &entrant, 1));
            sample.and_then(|sample| sample.pss).expect("a valid trial")
        });
        let each = (many - few) / (TRIAL_WORKERS[1] - TRIAL_WORKERS[0]) as f64;
        ((TRIAL_WORKERS[0] as f64 + (bytes - few) / each) as usize).clamp(1, CONNECTIONS)
    }

    fn against_ideal(&self, subject: &'static str) -> Finding {
        let (ours, goal) = (self.ours(), 0.9 * IDEAL_PER_SECOND);
        Finding {
            subject,
            measured: describe(&ours),
            target: format!("≥ {goal:.0}/s"),
            is_met: ours.per_second >= goal,
        }
    }

    /// One after the other, since the database could not hold the connections of both.
    fn against_php_fpm(&self, subject: &'static str) -> Finding {
        let ours = self.ours();
        let workers = self.workers_within(ours.pss.unwrap_or_default());
        let theirs = self.load(&self.php_fpm(workers), self.settings.rounds);
        Finding {
            subject,
            measured: describe(&ours),
            target: format!("> {workers} PHP-FPM workers: {}", describe(&theirs)),
            is_met: ours.per_second > theirs.per_second,
        }
    }
}

fn describe(sample: &Sample) -> String {
    format!(
        "{:.0}/s, {:.0} µs CPU each, p99 {:.0} ms, {:.0} MB",
        sample.per_second,
        sample.cpu_each,
        sample.p99 / 1000.0,
        sample.pss.unwrap_or_default() / 1e6,
    )
}

pub fn run(builder: ServerBuilder, settings: &Settings) -> Vec<Finding> {
    let trial = |via: &str, peer: &dyn std::fmt::Display| Trial {
        stage: Stage::set_up(Box::leak(Box::new(Workload {
            content: Content::Script(format!("/io.php?via={via}&peer={peer}").leak()),
            connections: CONNECTIONS,
            ..ONE_LINE_SCRIPT
        }))),
        builder: &builder,
        settings,
    };
    let (http, redis) = (delay::start(Duration::from_millis(50)), Redis::start());
    let (mariadb, postgres) = (MariaDb::start(), Postgres::start());
    mariadb.sql(&format!("SET GLOBAL max_connections = {}", 2 * CONNECTIONS));
    vec![
        trial("sleep", &"").against_ideal("sleep"),
        trial("socket", &http).against_ideal("socket"),
        trial("curl", &http).against_php_fpm("cURL"),
        trial("mysql", &mariadb.socket().display()).against_php_fpm("MySQL"),
        trial("pgsql", &postgres.host().display()).against_php_fpm("PostgreSQL"),
        trial("redis", &redis.addr).against_php_fpm("Redis"),
    ]
}
