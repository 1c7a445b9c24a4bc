//! Snapshot mode: every request starts from the booted process.

mod ending;
mod fallbacks;
mod isolation;
mod layouts;
mod ordinary_work;
mod presets;
mod randomness;
mod start_up;
mod warmth;

use test_support::{Server, ServerBuilder};

const REASONS: [&str; 5] = ["thread", "library", "mapping", "descriptor", "attribute"];

/// One worker, so that each request meets the process that the last one used.
fn one_worker() -> ServerBuilder {
    Server::builder().workers(1).with_internal().snapshot()
}

/// The reasons for which workers have been replaced, with their counts.
fn fallbacks(server: &Server) -> Vec<(&'static str, u64)> {
    let count = |reason| {
        server.metric(&format!(
            "oxphp_snapshot_fallbacks_total{{reason=\"{reason}\"}}"
        ))
    };
    let counts = REASONS.map(|reason| (reason, count(reason)));
    counts.into_iter().filter(|&(_, count)| count > 0).collect()
}
