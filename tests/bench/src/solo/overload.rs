//! Goodput when requests arrive three times as fast as the pool serves them.
//!
//! wrk and h2load slow down with the server, so the clients here send by the clock instead.

use std::io::ErrorKind::WouldBlock;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::sleep;
use std::time::{Duration, Instant};

use test_support::{Endpoint, Load, Server, ServerBuilder};

use super::Finding;
use crate::contest::Settings;
use crate::stage::scripts;
use crate::table::median;

const OVERLOAD: f64 = 3.0;
/// Enough to leave no worker idle, too few to be refused.
const PEAK_CLIENTS: usize = 16;

struct Scene {
    subject: &'static str,
    goal: f64,
    /// Set over the benchmarks' usual settings. Empty is unset.
    setting: (&'static str, &'static str),
    /// When a client closes its connection instead of waiting on.
    patience: Option<Duration>,
    /// The longest that a client is busy with one request.
    longest_wait: Duration,
    /// When the counting begins, and the least that it lasts.
    window: (Duration, Duration),
}

const SCENES: [Scene; 2] = [
    Scene {
        subject: "goodput, wait of 1 s",
        goal: 0.9,
        setting: ("QUEUE_WAIT_TIMEOUT_MS", "1000"),
        patience: None,
        longest_wait: Duration::from_millis(1500),
        // Once the queue has filled.
        window: (Duration::from_millis(1500), Duration::ZERO),
    },
    Scene {
        subject: "goodput on defaults, clients leave after 2 s",
        goal: 0.85,
        setting: ("PHP_WORKERS", ""),
        patience: Some(Duration::from_secs(2)),
        longest_wait: Duration::from_millis(2200),
        // With the time that the server takes to adapt.
        window: (Duration::ZERO, Duration::from_secs(10)),
    },
];

/// Recorded for a client that has left.
const LEFT: u16 = 499;

/// Requests a second, and those in all that got neither 200 nor 529.
struct Tally {
    sent: f64,
    served: f64,
    unanswered: usize,
}

/// Without a `rate`, each client sends as soon as it has its answer.
fn offer(server: &Server, scene: &Scene, rate: Option<f64>, seconds: u32) -> Tally {
    let busy_at_once = |rate: f64| (rate * scene.longest_wait.as_secs_f64()).ceil() as usize;
    let start = Instant::now();
    let length = Duration::from_secs(seconds.into()).max(scene.window.1);
    let window = scene.window.0..scene.window.0 + length;
    let client = || {
        let mut connection = None;
        move |turn: usize| {
            let due = Duration::from_secs_f64(rate.map_or(0.0, |rate| turn as f64 / rate));
            sleep(due.saturating_sub(start.elapsed()));
            let exchange = || {
                let mut open = connection.take().unwrap_or_else(|| server.connect());
                open.send_head("GET /work.php", &[]);
                if let Some(patience) = scene.patience {
                    open.socket().set_read_timeout(Some(patience)).unwrap();
                    if (open.socket().peek(&mut [0])).is_err_and(|it| it.kind() == WouldBlock) {
                        return LEFT;
                    }
                }
                let response = open.read_response();
                connection = (response.header("connection") != Some("close")).then_some(open);
                response.status
            };
            let sent = start.elapsed();
            (
                catch_unwind(AssertUnwindSafe(exchange)).ok(),
                sent,
                start.elapsed(),
            )
        }
    };
    let clients = rate.map_or(PEAK_CLIENTS, busy_at_once);
    let turns = Load::run(clients, client, |_| sleep(window.end));

    let per_second = |count: usize| count as f64 / length.as_secs_f64();
    let sent = turns.iter().filter(|(_, sent, _)| window.contains(sent));
    let served =
        (turns.iter()).filter(|(status, _, ended)| *status == Some(200) && window.contains(ended));
    let unanswered =
        (turns.iter()).filter(|(status, ..)| !matches!(status, Some(200 | 529 | LEFT)));
    Tally {
        sent: per_second(sent.count()),
        served: per_second(served.count()),
        unanswered: unanswered.count(),
    }
}

/// Also returns how many clients got no answer that they were waiting for.
fn goodput(builder: ServerBuilder, scene: &Scene, settings: &Settings) -> (Finding, usize) {
    let (name, value) = scene.setting;
    let round = |_| {
        let server = builder
            .clone()
            .env(name, value)
            .start_on(&scripts().build());
        let peak = offer(&server, &SCENES[0], None, settings.seconds).served;
        assert!(peak > 0.0, "nothing was served");
        (
            peak,
            offer(&server, scene, Some(peak * OVERLOAD), settings.seconds),
        )
    };
    let rounds: Vec<(f64, Tally)> = (0..settings.rounds).map(round).collect();
    let peak = median(rounds.iter().map(|(peak, _)| *peak));
    let load = median(rounds.iter().map(|(peak, tally)| tally.sent / peak));
    let share = median(rounds.iter().map(|(peak, tally)| tally.served / peak));
    let finding = Finding {
        subject: scene.subject,
        measured: format!(
            "{:.0}% of {peak:.0}/s at {load:.1}× the load",
            share * 100.0
        ),
        target: format!("≥ {:.0}%", scene.goal * 100.0),
        // A server that lets its clients pile up has not been offered the load.
        is_met: share >= scene.goal && load >= OVERLOAD * 0.9,
    };
    (
        finding,
        rounds.iter().map(|(_, tally)| tally.unanswered).sum(),
    )
}

pub fn run(builder: ServerBuilder, settings: &Settings) -> Vec<Finding> {
    let (mut findings, unanswered): (Vec<_>, Vec<_>) = (SCENES
        .iter()
        .map(|scene| goodput(builder.clone(), scene, settings)))
    .unzip();
    let unanswered: usize = unanswered.into_iter().sum();
    findings.push(Finding {
        subject: "unanswered",
        measured: unanswered.to_string(),
        target: "0".to_owned(),
        is_met: unanswered == 0,
    });
    findings
}
