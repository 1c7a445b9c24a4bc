//! Whether resident workers grow while they serve a million requests.

use std::process::Command;

use test_support::{Endpoint, Process, Server, ServerBuilder, program};

use super::Finding;
use crate::contest::Settings;
use crate::stage::scripts;

const WARM_UP: usize = 50_000;
const REQUESTS: usize = 1_000_000;

/// The subject of each figure, its unit, and by how much it may grow.
const LIMITS: [(&str, &str, f64); 4] = [
    ("1,000,000 requests, workers' RSS", " MB", 1.0),
    ("1,000,000 requests, supervisor's RSS", " MB", 5.0),
    ("1,000,000 requests, workers' descriptors", "", 0.0),
    ("1,000,000 requests, supervisor's descriptors", "", 0.0),
];

fn figures(server: &Server, workers: &[Process]) -> [f64; LIMITS.len()] {
    let supervisor = server.supervisor();
    let megabytes = |process: &Process| process.rss() as f64 / 1e6;
    let descriptors = |process: &Process| process.descriptors() as f64;
    [
        workers.iter().map(megabytes).sum(),
        megabytes(&supervisor),
        workers.iter().map(descriptors).sum(),
        descriptors(&supervisor),
    ]
}

fn serve(server: &Server, requests: usize) {
    let report = test_support::run(
        Command::new(program("h2load"))
            .args(["--h1", "-c64", &format!("-n{requests}")])
            .args(["-H", "Cookie: colour=red"])
            .arg(server.url("/?name=world")),
    );
    assert!(report.contains(&format!(" {requests} 2xx")), "{report}");
    server.wait_for_metric("oxphp_active_connections", 0);
    // The connection that asked for the metric must be gone too before descriptors are counted.
    std::thread::sleep(std::time::Duration::from_millis(200));
}

pub fn run(builder: ServerBuilder, _: &Settings) -> Vec<Finding> {
    let server = builder
        .with_internal()
        .env("WORKER_MODE_ENABLED", "true")
        .env("ENTRY_FILE", "busy-worker.php")
        .start_on(&scripts().build());
    serve(&server, WARM_UP);
    let workers = server.workers();
    let before = figures(&server, &workers);
    serve(&server, REQUESTS);
    assert_eq!(server.workers(), workers, "a worker was replaced");
    let after = figures(&server, &workers);
    let judge = |(index, (subject, unit, growth)): (usize, (&'static str, &str, f64))| {
        let (before, after, decimals) = (before[index], after[index], usize::from(growth > 0.0));
        Finding {
            subject,
            measured: format!("{before:.decimals$} to {after:.decimals$}{unit}"),
            target: format!("at most {growth}{unit} more"),
            is_met: after - before <= growth,
        }
    };
    LIMITS.into_iter().enumerate().map(judge).collect()
}
