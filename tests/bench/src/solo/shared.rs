//! What shared state costs, beside APCu and Redis.

use std::time::Instant;

use test_support::{Endpoint, Redis, Server, ServerBuilder};

use super::Finding;
use crate::contest::Settings;
use crate::table::median;

/// The subject, the script's names for it, for APCu and for Redis, and the limit as a share of APCu.
const CONTESTS: [(&str, [&str; 3], f64); 2] = [
    ("Counter::add", ["add", "apcu_inc", "INCR"], 0.5),
    ("Map::get", ["get", "apcu_fetch", "GET"], 1.0),
];

const ROUND_TRIPS: u32 = 20_000;

/// Two requests pass an item back and forth, so that each hand-off wakes the other process.
const PLAYER: &str = r"<?php
    use OxPHP\Shared\{Channel, Registry};
    require_once 'helpers.php';
    [$in, $out] = array_map(fn ($name) => Registry::channel($name, fn () => new Channel(1)), [$_GET['in'], $_GET['out']]);
    if ($_GET['in'] === 'a') {
        mark('player.arrived', (string) getmypid());
        $out->send(0);
    }
    for ($n = (int) $_GET['n']; $n--;) $out->send($in->recv()->value());";

fn hand_off_nanos(server: &Server) -> f64 {
    let play = |names| {
        server
            .request(&format!("/player.php?{names}&n={ROUND_TRIPS}"))
            .spawn()
    };
    let first = play("in=a&out=b");
    server.site().wait_for_arrival("player");
    let start = Instant::now();
    play("in=b&out=a").finish().assert_status(200);
    first.finish().assert_status(200);
    start.elapsed().as_secs_f64() * 1e9 / f64::from(2 * ROUND_TRIPS)
}

pub fn run(builder: ServerBuilder, settings: &Settings) -> Vec<Finding> {
    let redis = Redis::start();
    let builder =
        (builder.file("shared.php", include_str!("shared.php"))).file("player.php", PLAYER);
    let target = format!("/shared.php?port={}", redis.addr.port());
    let round = |_| {
        let server = builder.start();
        let mut figures = server.get(&target).assert_status(200).json();
        figures["hand-off"] = hand_off_nanos(&server).into();
        figures
    };
    let rounds: Vec<_> = (0..settings.rounds).map(round).collect();
    let nanos = |key: &str| median(rounds.iter().map(|round| round[key].as_f64().unwrap()));
    let contest = |(subject, keys @ [_, apcu_call, redis_call], limit): (_, [&str; 3], f64)| {
        let [own, apcu, redis] = keys.map(nanos);
        Finding {
            subject,
            measured: format!(
                "{own:.0} ns; {apcu_call} {apcu:.0} ns; Redis {redis_call} {:.1} µs",
                redis / 1000.0
            ),
            target: format!("≤ {limit}× {apcu_call}"),
            is_met: own <= limit * apcu,
        }
    };
    let alone = |(subject, key, limit): (_, _, f64)| Finding {
        subject,
        measured: format!("{:.2} µs", nanos(key) / 1000.0),
        target: format!("≤ {limit} µs"),
        is_met: nanos(key) <= limit * 1000.0,
    };
    let others = [
        ("Pool, acquire and release", "pool", 5.0),
        ("Channel, hand-off between workers", "hand-off", 140.0),
    ];
    (CONTESTS.map(contest).into_iter().chain(others.map(alone))).collect()
}
