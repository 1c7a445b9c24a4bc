//! Mixed traffic in every mode at once, while processes are killed and the server is reloaded.

mod changing;
mod chaos;
mod client;
mod dialer;
mod editor;
mod errand;
mod exchange;
mod http3;
mod journal;
mod link;
mod live;
mod losses;
mod order;
mod pattern;
mod run;
mod settings;
mod sites;
mod stage;
mod tally;
mod tenant;
mod traces;
mod traffic;
mod trust;
mod verdict;
mod versions;
mod vitals;

use std::thread;

use settings::Settings;
use stage::Mode;

#[test]
fn nothing_is_wrong_mixed_hung_or_lost() {
    let settings = &Settings::from_environment();
    println!("SOAK_SEED={} for {:?}", settings.seed, settings.duration);
    let reports = thread::scope(|scope| {
        let threads = Mode::ALL.map(|mode| scope.spawn(move || run::soak(mode, settings)));
        threads.map(|thread| thread.join().ok())
    });

    let mut faults = Vec::new();
    println!("{:<20}{}", "", Mode::ALL.map(column).concat());
    let first = reports.iter().flatten().next();
    for (row, (name, _)) in first.iter().flat_map(|it| &it.figures).enumerate() {
        let cell = |report: &Option<run::Report>| {
            column(report.as_ref().map_or("", |it| &it.figures[row].1))
        };
        println!("{name:<20}{}", reports.each_ref().map(cell).concat());
    }
    for (mode, report) in Mode::ALL.into_iter().zip(reports) {
        let found = report.map_or(vec!["it broke off, see above".into()], |it| it.faults);
        faults.extend(found.iter().take(20).map(|it| format!("{mode}: {it}")));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn column(text: impl ToString) -> String {
    format!("{:>15}", text.to_string())
}
