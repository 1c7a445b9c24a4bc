//! What an async task costs, and what a second process gains.

use test_support::{Endpoint, ServerBuilder};

use super::Finding;
use crate::contest::Settings;
use crate::table::median;

/// Gives the microseconds of one round trip, and the time of two computing tasks over that of one.
const SCRIPT: &str = r#"<?php
$time = function (int $rounds, int $tasks, Closure $task): float {
    $start = hrtime(true);
    for ($round = 0; $round < $rounds; $round++) {
        oxphp_async_await_all(array_map(fn ($n) => oxphp_async($task, $n), range(1, $tasks)));
    }
    return (hrtime(true) - $start) / 1e3 / $rounds;
};
$compute = function () { for ($i = $sum = 0; $i < 30_000_000; $i++) { $sum += $i % 7; } return $sum; };
echo json_encode([$time(5000, 1, fn ($n) => $n), $time(1, 2, $compute) / $time(1, 1, $compute)]);
"#;

pub fn run(builder: ServerBuilder, settings: &Settings) -> Vec<Finding> {
    let server = (builder.file("tasks.php", SCRIPT))
        .ini("opcache.file_update_protection=0")
        .env("ASYNC_WORKERS", "2")
        .start();
    let rounds: Vec<_> = (0..settings.rounds)
        .map(|_| server.get("/tasks.php").json())
        .collect();
    let [round_trip, ratio] =
        [0, 1].map(|index| median(rounds.iter().map(|it| it[index].as_f64().unwrap())));
    vec![
        Finding {
            subject: "an empty task's round trip",
            measured: format!("{round_trip:.0} µs"),
            target: "none".into(),
            is_met: true,
        },
        Finding {
            subject: "two computing tasks, over one",
            measured: format!("{ratio:.2}"),
            target: "< 1.3".into(),
            is_met: ratio < 1.3,
        },
    ]
}
