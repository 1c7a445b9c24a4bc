//! What a coroutine costs inside a resident worker's request.

use test_support::{Endpoint, ServerBuilder};

use super::Finding;
use crate::contest::Settings;
use crate::table::median;

/// The subject, the script's name for it, and the limit in microseconds.
const LIMITS: [(&str, &str, f64); 2] = [
    ("create and finish", "create", 2.0),
    ("switch, through a channel", "switch", 0.5),
];

pub fn run(builder: ServerBuilder, settings: &Settings) -> Vec<Finding> {
    let server = (builder.file("coroutine.php", include_str!("coroutine.php")))
        .worker_for_scripts("")
        .start();
    let rounds: Vec<_> = (0..settings.rounds)
        .map(|_| server.get("/coroutine.php").assert_status(200).json())
        .collect();
    let judge = |(subject, key, limit)| {
        let figure = median(rounds.iter().map(|round| round[key].as_f64().unwrap()));
        Finding {
            subject,
            measured: format!("{figure:.2} µs"),
            target: format!("≤ {limit} µs"),
            is_met: figure <= limit,
        }
    };
    LIMITS.map(judge).into()
}
