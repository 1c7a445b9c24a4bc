//! Whether the page cache keeps to its size, and whether a large purge holds up requests.

use std::process::Command;
use std::time::{Duration, Instant};

use test_support::{Endpoint, Load, Server, ServerBuilder, program};

use super::Finding;
use crate::contest::Settings;

/// For each second of `DURATION`, which by default makes 100,000 and a million.
const TAGGED: u64 = 25_000;
const URLS: u64 = 250_000;

const MIB: f64 = (1 << 20) as f64;
const CACHE_MIB: f64 = 256.0;
const LONGEST_STALL: Duration = Duration::from_millis(5);
/// How many requests are timed after a purge has returned. Freeing memory goes on meanwhile.
const PROBES: usize = 5000;

const PAGE: &str = "<?php header('Cache-Control: max-age=3600'); header('Cache-Tag: all');
    echo str_repeat('x', 500);";
const DISTINCT_URLS: &str = "local number = 0
    function init(args) prefix = '/page.php?' .. args[1] .. '=' end
    function request() number = number + 1; return wrk.format(nil, prefix .. number) end";

/// Requests new URLs until there have been `total`, and returns their real number.
fn fill(server: &Server, total: u64) -> u64 {
    let script = server.site().write("../urls.lua", DISTINCT_URLS);
    loop {
        let count = server.metric("oxphp_page_cache_misses_total");
        if count >= total {
            return count;
        }
        let report = test_support::run(
            Command::new(program("wrk"))
                .args(["-t1", "-c64", "-d1", "--script"])
                .arg(&script)
                .args([&server.url("/"), "--", &count.to_string()]),
        );
        assert!(!report.contains("Non-2xx"), "{report}");
    }
}

/// The slowest of one client's requests, which follow each other across the purge.
fn stall(server: &Server, subject: &'static str, purge: &str, pages: u64) -> Finding {
    let client = || {
        let mut connection = server.connect();
        connection.get("/probe.php");
        move |_| {
            let start = Instant::now();
            connection.get("/probe.php").assert_status(200);
            start.elapsed()
        }
    };
    let times = Load::run(1, client, |load| {
        load.advance(100);
        server.connect().get(purge).assert_status(200);
        load.advance(PROBES);
    });
    let slowest = times.into_iter().max().unwrap();
    Finding {
        subject,
        measured: format!("{slowest:.1?} after {pages} URLs"),
        target: format!("< {LONGEST_STALL:?}"),
        is_met: slowest < LONGEST_STALL,
    }
}

pub fn run(builder: ServerBuilder, settings: &Settings) -> Vec<Finding> {
    let server = (builder.with_internal().env("PAGE_CACHE", "on"))
        .file("page.php", PAGE)
        .file("probe.php", "<?php header('Cache-Control: max-age=3600');")
        .file(
            "purge.php",
            "<?php oxphp_cache_purge(...array_keys($_GET));",
        )
        .start();
    let (before, scale) = (server.supervisor().rss(), u64::from(settings.seconds));
    let tagged = fill(&server, TAGGED * scale);
    let of_tag = stall(
        &server,
        "slowest request at a purge of a tag",
        "/purge.php?all",
        tagged,
    );
    let urls = fill(&server, URLS * scale);
    let growth = (server.supervisor().peak_rss() - before) as f64 / MIB;
    let counted = server.metric("oxphp_page_cache_bytes") as f64 / MIB;
    let memory = Finding {
        subject: "distinct URLs, growth of the supervisor's peak RSS",
        measured: format!("{growth:.0} MiB after {urls} URLs, {counted:.0} MiB counted"),
        target: format!("at most {CACHE_MIB} MiB"),
        is_met: growth <= CACHE_MIB,
    };
    let of_site = stall(
        &server,
        "slowest request at a purge of the site",
        "/purge.php",
        urls,
    );
    vec![memory, of_tag, of_site]
}
