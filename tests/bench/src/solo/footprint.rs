//! What the server costs while it does nothing, and how soon it is there.

use std::thread::sleep;
use std::time::{Duration, Instant};

use test_support::{Endpoint, Process, Server, ServerBuilder, Site};

use super::Finding;
use crate::contest::Settings;
use crate::stage::scripts;
use crate::table::median;

const CONNECTIONS: usize = 10_000;

/// The allocator keeps freed memory for a few seconds.
const RELEASE_TIME: Duration = Duration::from_secs(5);

/// The subject, limit and unit of each figure of a round.
const LIMITS: [(&str, f64, &str); 4] = [
    ("first answer", 200.0, " ms"),
    ("idle supervisor, RSS", 15.0, " MB"),
    ("idle CPU, all processes", 1.0, "%"),
    ("each of 10,000 idle connections, RSS", 4.0, " KB"),
];

/// RSS is never below PSS, and the kernel shows it even for a process that hides its memory map.
fn supervisor_megabytes(server: &Server) -> f64 {
    server.supervisor().rss() as f64 / 1e6
}

fn round(builder: &ServerBuilder, site: &Site, idle: Duration) -> [f64; LIMITS.len()] {
    let start = Instant::now();
    let server = builder.start_on(site);
    let visit = || {
        let mut connection = server.connect();
        connection.get("/hello.php").assert_status(200);
        connection
    };
    visit();
    let first_answer = start.elapsed().as_secs_f64() * 1000.0;

    let processes = server.supervisor().tree();
    let cpu_time = || -> Duration { processes.iter().copied().map(Process::cpu_time).sum() };
    let before = cpu_time();
    sleep(idle);
    let cpu_share = (cpu_time() - before).div_duration_f64(idle) * 100.0;
    let at_rest = supervisor_megabytes(&server);

    let connections: Vec<_> = (0..CONNECTIONS).map(|_| visit()).collect();
    sleep(RELEASE_TIME);
    let each = (supervisor_megabytes(&server) - at_rest) * 1000.0 / CONNECTIONS as f64;
    let open = server.metric("oxphp_active_connections");
    assert_eq!(open, connections.len() as u64, "connections were closed");
    [first_answer, at_rest, cpu_share, each]
}

pub fn run(builder: ServerBuilder, settings: &Settings) -> Vec<Finding> {
    // The first connection must not time out while the others are being opened.
    let builder = builder.with_internal().env("HEADER_TIMEOUT_SECONDS", "600");
    let (site, idle) = (
        scripts().build(),
        Duration::from_secs(settings.seconds.into()),
    );
    let rounds: Vec<_> = (0..settings.rounds)
        .map(|_| round(&builder, &site, idle))
        .collect();
    let judge = |(index, (subject, limit, unit))| {
        let figure = median(
            rounds
                .iter()
                .map(|figures: &[f64; LIMITS.len()]| figures[index]),
        );
        Finding {
            subject,
            measured: format!("{figure:.1}{unit}"),
            target: format!("< {limit}{unit}"),
            is_met: figure < limit,
        }
    };
    LIMITS.into_iter().enumerate().map(judge).collect()
}
