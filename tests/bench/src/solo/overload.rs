//! Goodput when requests arrive three times as fast as the pool serves them.
//!
//! wrk and h2load slow down with the server, so the clients here send by the clock instead.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::sleep;
use std::time::{Duration, Instant};

use test_support::{Endpoint, Load, Server, ServerBuilder};

use super::Finding;
use crate::contest::Settings;
use crate::stage::scripts;
use crate::table::median;

const OVERLOAD: f64 = 3.0;
const GOAL: f64 = 0.9;
/// Enough to leave no worker idle, too few to be refused.
const PEAK_CLIENTS: usize = 8;
/// More than the default wait budget: the time that the queue takes to fill, and that a client
/// may be busy with one request.
const LONGEST_WAIT: Duration = Duration::from_millis(1500);

/// Requests a second, and those in all that got neither 200 nor 529.
struct Tally {
    ended: f64,
    served: f64,
    unanswered: usize,
}

/// Without a `rate`, each client sends as soon as it has its answer.
fn offer(server: &Server, rate: Option<f64>, seconds: u32) -> Tally {
    let busy_at_once = |rate: f64| (rate * LONGEST_WAIT.as_secs_f64()).ceil() as usize;
    let start = Instant::now();
    let window = LONGEST_WAIT..LONGEST_WAIT + Duration::from_secs(seconds.into());
    let client = || {
        let mut connection = None;
        move |turn: usize| {
            let due = Duration::from_secs_f64(rate.map_or(0.0, |rate| turn as f64 / rate));
            sleep(due.saturating_sub(start.elapsed()));
            let exchange = || {
                let mut open = connection.take().unwrap_or_else(|| server.connect());
                let response = open.get("/work.php");
                connection = (response.header("connection") != Some("close")).then_some(open);
                response.status
            };
            (
                catch_unwind(AssertUnwindSafe(exchange)).ok(),
                start.elapsed(),
            )
        }
    };
    let clients = rate.map_or(PEAK_CLIENTS, busy_at_once);
    let turns = Load::run(clients, client, |_| sleep(window.end));

    let in_window = || turns.iter().filter(|(_, ended)| window.contains(ended));
    let per_second = |count: usize| count as f64 / f64::from(seconds);
    let unanswered = turns
        .iter()
        .filter(|(status, _)| !matches!(status, Some(200 | 529)));
    Tally {
        ended: per_second(in_window().count()),
        served: per_second(
            in_window()
                .filter(|(status, _)| *status == Some(200))
                .count(),
        ),
        unanswered: unanswered.count(),
    }
}

pub fn run(builder: ServerBuilder, settings: &Settings) -> Vec<Finding> {
    let server = builder.start_on(&scripts().build());
    let round = |_| {
        let peak = offer(&server, None, settings.seconds).served;
        assert!(peak > 0.0, "nothing was served");
        (
            peak,
            offer(&server, Some(peak * OVERLOAD), settings.seconds),
        )
    };
    let rounds: Vec<(f64, Tally)> = (0..settings.rounds).map(round).collect();

    let peak = median(rounds.iter().map(|(peak, _)| *peak));
    let load = median(rounds.iter().map(|(peak, tally)| tally.ended / peak));
    let share = median(rounds.iter().map(|(peak, tally)| tally.served / peak));
    let unanswered: usize = rounds.iter().map(|(_, tally)| tally.unanswered).sum();
    vec![
        Finding {
            subject: "goodput",
            measured: format!(
                "{:.0}% of {peak:.0}/s at {load:.1}× the load",
                share * 100.0
            ),
            target: format!("≥ {:.0}%", GOAL * 100.0),
            // A server that lets its clients pile up has not been offered the load.
            is_met: share >= GOAL && load >= OVERLOAD * GOAL,
        },
        Finding {
            subject: "unanswered",
            measured: unanswered.to_string(),
            target: "0".to_owned(),
            is_met: unanswered == 0,
        },
    ]
}
