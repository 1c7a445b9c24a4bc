//! The time that a snapshot's restore takes, by what the request has mapped.

use test_support::{Endpoint, Server, ServerBuilder};

use super::Finding;
use crate::contest::Settings;
use crate::table::median;

const LIMIT_MICROS: f64 = 150.0;
const SERVERS_A_ROUND: usize = 3;
const WARM_UP: usize = 5;
const REQUESTS: usize = 50;

/// The script does to memory what each name says. The last two lengthen the list of pages.
const SUBJECTS: [&str; 9] = [
    "plain",
    "fibers",
    "heap chunk",
    "huge block",
    "large malloc",
    "mapped file",
    "thread",
    "regular expression",
    "new pages",
];

/// The mean time and number of pages.
fn measure(server: &Server, subject: &str) -> [f64; 2] {
    let (mut client, target) = (server.connect(), format!("/?{}", subject.replace(' ', "-")));
    let [before, after] = [WARM_UP, REQUESTS].map(|requests| {
        (0..requests).for_each(|_| _ = client.get(&target).assert_status(200));
        ["restore_us_sum", "restored_pages_sum", "restore_us_count"]
            .map(|name| server.metric(&format!("oxphp_snapshot_{name}")) as f64)
    });
    [0, 1].map(|sum| (after[sum] - before[sum]) / (after[2] - before[2]))
}

pub fn run(builder: ServerBuilder, settings: &Settings) -> Vec<Finding> {
    let builder = (builder.workers(1).with_internal())
        .env("WORKER_SNAPSHOT", "true")
        .ini("ffi.enable = 1")
        .bootstrap(include_str!("restore.php"));
    // Each new server starts with no pages on its list.
    let runs: Vec<_> = (0..settings.rounds * SERVERS_A_ROUND)
        .map(|_| builder.start())
        .map(|server| SUBJECTS.map(|subject| measure(&server, subject)))
        .collect();
    let judge = |(index, subject): (usize, _)| {
        let [micros, pages] = [0, 1].map(|it| median(runs.iter().map(|run| run[index][it])));
        Finding {
            subject,
            measured: format!("{micros:.0} µs for {pages:.0} pages"),
            target: format!("< {LIMIT_MICROS} µs"),
            is_met: micros < LIMIT_MICROS,
        }
    };
    SUBJECTS.into_iter().enumerate().map(judge).collect()
}
