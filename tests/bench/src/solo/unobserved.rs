//! What calls cost with tracing, the profiler and hooks off, beside the same engine without us.
//!
//! Apache's module is the yardstick because it is a library too. `php-fpm` is compiled otherwise.

use test_support::{Endpoint, Peer, PeerOptions, ServerBuilder};

use super::Finding;
use crate::contest::Settings;

/// Two copies of one server differ by this much.
const TOLERANCE: f64 = 1.05;

/// The subject, the script's name for it, and whether it must be free. A function with an attribute
/// has to ask whether that has been registered as a decorator.
const SUBJECTS: [(&str, &str, bool); 3] = [
    ("a function", "plain", true),
    ("PDOStatement::execute", "query", true),
    ("a function with an attribute", "marked", false),
];

pub fn run(builder: ServerBuilder, settings: &Settings) -> Vec<Finding> {
    let ours = (builder.file("calls.php", include_str!("unobserved.php"))).start();
    let apache = Peer::apache(ours.site(), &PeerOptions::default());
    let time = |server: &dyn Endpoint| server.get("/calls.php").assert_status(200).json();
    let rounds: Vec<_> = (0..settings.rounds * 5)
        .map(|_| [time(&ours), time(&apache)])
        .collect();
    let judge = |(subject, key, is_free): (_, &str, bool)| {
        let [ours, theirs] = [0, 1].map(|server| {
            let times = rounds.iter().map(|it| it[server][key].as_f64().unwrap());
            times.fold(f64::INFINITY, f64::min)
        });
        Finding {
            subject,
            measured: format!("{ours:.1} ns; mod_php {theirs:.1} ns"),
            target: match is_free {
                true => format!("≤ {TOLERANCE}× mod_php"),
                false => "none".into(),
            },
            is_met: !is_free || ours <= theirs * TOLERANCE,
        }
    };
    SUBJECTS.map(judge).into()
}
