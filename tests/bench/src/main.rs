//! Compares `oxphp` with other PHP servers on this machine and prints one table.
//!
//! `bench PATH_TO_OXPHP` reads `ONLY` (names such as `laravel` or titles such as `laravel page`,
//! comma-separated), `ROUNDS`, `DURATION` (seconds a run) and `CHART` (an SVG file to write) from
//! the environment. A missed target is reported, but is not an error.

mod application;
mod chart;
mod contender;
mod contest;
mod load;
mod solo;
mod stage;
mod table;
mod workloads;

use std::env;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use contest::Settings;
use solo::SOLOS;
use table::Table;
use workloads::WORKLOADS;

const DEFAULT_ROUNDS: u32 = 3;
const DEFAULT_SECONDS: u32 = 4;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("bench: {message}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), String> {
    let oxphp = env::args().nth(1).ok_or("usage: bench PATH_TO_OXPHP")?;
    let settings = Settings {
        oxphp: std::fs::canonicalize(&oxphp).map_err(|error| format!("{oxphp}: {error}"))?,
        rounds: number("ROUNDS", DEFAULT_ROUNDS)? as usize,
        seconds: number("DURATION", DEFAULT_SECONDS)?,
    };

    let wanted = selected_names()?;
    let mut table = Table::new();
    let mut failed = Vec::new();
    let mut attempt = |title: String, measure: &dyn Fn(&mut Table)| {
        eprintln!("Measuring {title}");
        // The fixture reports trouble by panicking, which should cost only this workload.
        if catch_unwind(AssertUnwindSafe(|| measure(&mut table))).is_err() {
            table.add_failure(&title);
            failed.push(title);
        }
    };
    let is_wanted = |name: &str| wanted.iter().any(|each| each == name);
    for workload in WORKLOADS
        .iter()
        .filter(|each| is_wanted(each.name) || is_wanted(&each.title()))
    {
        attempt(workload.title(), &|table| {
            table.add(workload, &contest::hold(workload, &settings));
        });
    }
    for solo in SOLOS.iter().filter(|each| is_wanted(each.name)) {
        attempt(solo.name.to_owned(), &|table| {
            table.add_findings(solo.name, solo.measure(&settings));
        });
    }
    println!(
        "\nMedians of {} rounds of {} s.\n",
        settings.rounds, settings.seconds
    );
    let chart = chart::draw(&table.bars);
    table.print();
    if let Some(path) = setting("CHART") {
        std::fs::write(&path, chart).map_err(|error| format!("{path}: {error}"))?;
    }
    if failed.is_empty() {
        Ok(())
    } else {
        Err(format!("not measured: {}", failed.join(", ")))
    }
}

fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn number(name: &str, default: u32) -> Result<u32, String> {
    let Some(text) = setting(name) else {
        return Ok(default);
    };
    let value = text.parse().ok().filter(|value| *value > 0);
    value.ok_or_else(|| format!("{name} must be a positive number, not `{text}`"))
}

fn selected_names() -> Result<Vec<String>, String> {
    let mut known: Vec<&str> = WORKLOADS.iter().map(|workload| workload.name).collect();
    known.dedup();
    for solo in SOLOS {
        if !known.contains(&solo.name) {
            known.push(solo.name);
        }
    }
    let only = setting("ONLY").unwrap_or_else(|| known.join(","));
    let wanted: Vec<&str> = only.split(',').map(str::trim).collect();
    let is_title = |name: &str| WORKLOADS.iter().any(|each| each.title() == name);
    if let Some(unknown) = wanted
        .iter()
        .find(|name| !known.contains(name) && !is_title(name))
    {
        return Err(format!(
            "no workload `{unknown}`; choose from {}",
            known.join(", ")
        ));
    }
    Ok(wanted.into_iter().map(str::to_owned).collect())
}
