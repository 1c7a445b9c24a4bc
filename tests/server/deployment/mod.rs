//! The shipped units, manifests, dashboard and alert rules, checked against the real server.

mod activation;
mod kubernetes;
mod monitoring;
mod notify;
mod units;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use test_support::{Endpoint, Server, ServerBuilder, Site, run};

type Environment = BTreeMap<String, String>;

/// How long cancelled requests get after the drain timeout.
const UNWIND_SECONDS: u64 = 2;

pub fn shipped_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn shipped(path: &str) -> String {
    fs::read_to_string(shipped_path(path)).unwrap()
}

/// A server with a shipped environment, except for the document root.
fn configured(environment: &Environment) -> ServerBuilder {
    (environment.iter())
        .filter(|(name, _)| *name != "DOCUMENT_ROOT")
        .fold(Server::builder(), |builder, (name, value)| {
            builder.env(name, value)
        })
}

/// The same on free loopback ports.
fn start_with(environment: &Environment) -> Server {
    configured(environment)
        .env("LISTEN_ADDR", "127.0.0.1:0")
        .env("INTERNAL_ADDR", "127.0.0.1:0")
        .start()
}

#[track_caller]
fn assert_passes_config_check(environment: &Environment) {
    let site = Site::builder().build();
    let check = || {
        let mut command = configured(environment).command(&site);
        command.args(["config", "--check"]);
        command
    };
    assert_eq!(run(&mut check()), "config: OK\n");

    // Unknown names are ignored, so a misspelt one would pass. No variable takes invalid UTF-8.
    for name in environment.keys() {
        let output = check().env(name, OsStr::from_bytes(b"\xff")).output();
        let report = String::from_utf8(output.unwrap().stdout).unwrap();
        assert!(report.contains(name), "the server does not read {name}");
    }
}

/// The most seconds from SIGTERM to the exit of a server with this environment.
fn longest_shutdown(environment: &Environment) -> u64 {
    let delay = (environment.get("DRAIN_DELAY_SECONDS")).map_or(0, |text| text.parse().unwrap());
    let mut without_delay = environment.clone();
    without_delay.remove("DRAIN_DELAY_SECONDS");
    let config = start_with(&without_delay).internal().get("/config").json();
    delay + config["drain_timeout_seconds"].as_u64().unwrap() + UNWIND_SECONDS
}
