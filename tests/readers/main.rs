//! What real browsers, client libraries and profile viewers make of the server.
//!
//! They need Chromium, Go, Perl and more, so `cargo test` leaves them to `make test-all`.

mod chat;
mod echo;
mod formats;
mod http3;
mod page;

use std::process::Command;

use tempfile::TempDir;
use test_support::{is_root, program, run};

/// A browser that reaches only loopback, and ends after five minutes at the latest.
fn chromium(home: &TempDir) -> Command {
    let mut command = Command::new(program("timeout"));
    command
        .arg("300")
        .arg(program("chromium"))
        .args([
            "--headless",
            "--use-angle=swiftshader",
            "--enable-unsafe-swiftshader",
            "--no-first-run",
            "--disable-sync",
        ])
        .args([
            "--disable-background-networking",
            "--disable-component-update",
        ])
        .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        .args(is_root().then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", home.path().display()));
    command
}

/// The page once its script has run.
fn browse(url: &str) -> String {
    run(chromium(&TempDir::new().unwrap())
        .args(["--virtual-time-budget=30000", "--dump-dom"])
        .arg(url))
}
