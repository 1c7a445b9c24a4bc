//! The profiler. The tests that open its files and its page in other programs are in `tests/readers`.

mod life;
mod push;
mod recording;
mod routes;
mod storage;
mod triggers;

use test_support::profiler::{TOKEN, TRIGGER, listed, profile, profiling, route, run_of};
use test_support::{Server, ServerBuilder};

/// The handler is excluded, so that a run has the same calls as in classic mode.
fn resident(builder: ServerBuilder) -> ServerBuilder {
    let source =
        r"<?php oxphp_worker(#[OxPHP\Profile\Exclude] function () { require 'front.php'; });";
    builder.worker_for_scripts("").bootstrap(source)
}

fn in_each_mode(classic: ServerBuilder) -> impl Iterator<Item = Server> {
    let worker = resident(classic.clone());
    let modes = [
        ("classic", classic),
        ("worker", worker.clone()),
        ("snapshot", worker.snapshot()),
    ];
    modes.into_iter().map(|(name, builder)| {
        eprintln!("--- {name}");
        builder.start()
    })
}
