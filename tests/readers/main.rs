//! The profiler's files and its page, opened in the programs that people read them with.
//!
//! They need Chromium, Go, Perl and more, so `cargo test` leaves them to `make test-all`.

mod formats;
mod page;

use std::process::Command;

use tempfile::TempDir;
use test_support::{is_root, program, run};

/// The page once its script has run.
fn browse(url: &str) -> String {
    let home = TempDir::new().unwrap();
    run(Command::new(program("timeout"))
        .arg("120")
        .arg(program("chromium"))
        .args([
            "--headless",
            "--use-angle=swiftshader",
            "--enable-unsafe-swiftshader",
            "--disable-quic",
            "--no-first-run",
            "--disable-sync",
        ])
        .args([
            "--disable-background-networking",
            "--disable-component-update",
        ])
        .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        .args(is_root().then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", home.path().display()))
        .args(["--virtual-time-budget=30000", "--dump-dom"])
        .arg(url))
}
