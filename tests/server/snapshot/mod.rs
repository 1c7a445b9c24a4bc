//! Snapshot mode: every request starts from the booted process.

mod changed_files;
mod deploys;
mod ending;
mod failed_boots;
mod fallbacks;
mod isolation;
mod layouts;
mod mappings;
mod ordinary_work;
mod presets;
mod randomness;
mod start_up;
mod warmth;

use test_support::{Server, ServerBuilder};

use crate::scenes::fallback_count;

const REASONS: [&str; 5] = ["thread", "library", "mapping", "descriptor", "attribute"];

/// One worker, so that each request meets the process that the last one used.
fn one_worker() -> ServerBuilder {
    Server::builder().workers(1).with_internal().snapshot()
}

/// The reasons for which workers have been replaced, with their counts.
fn fallbacks(server: &Server) -> Vec<(&'static str, u64)> {
    let counts = REASONS.map(|reason| (reason, fallback_count(server, reason)));
    counts.into_iter().filter(|&(_, count)| count > 0).collect()
}
