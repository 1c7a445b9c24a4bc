//! Async tasks: `oxphp_async()` and the four awaits.

mod code;
#[cfg(php84)]
mod php84;
#[cfg(php85)]
mod php85;
mod processes;
mod promises;
mod scripts;
mod settings;
mod tables;

use test_support::{Server, ServerBuilder};

const UNAWAITED: &str = "Async task failed, and nobody awaited it";

/// With one async process.
fn pool() -> ServerBuilder {
    (Server::builder().fixture("tasks").with_internal()).env("ASYNC_WORKERS", "1")
}

fn script(code: &str) -> String {
    format!("<?php require_once __DIR__ . '/lib/rows.php';\n{code}")
}

fn count(server: &Server, outcome: &str) -> u64 {
    server.metric(&format!("oxphp_async_tasks_{outcome}_total"))
}

fn wait_until_idle(server: &Server) {
    server.wait_for_metric("oxphp_async_tasks_in_flight", 0);
}

/// For the output of `rows()`.
#[track_caller]
fn assert_rows(output: &str) {
    let wrong: Vec<_> = output.lines().filter(|&line| line != "ok").collect();
    assert!(output.starts_with("ok\n") && wrong == ["end"], "{output}");
}
