//! `oxphp config --check`: every start-up check, without binding or starting PHP.

use std::process::ExitCode;

use crate::config::{Report, Settings};
use crate::privileges::{Privileges, UserSpec};
use crate::server::Prepared;

pub fn check(user: Option<&UserSpec>) -> ExitCode {
    let mut report = Report::default();
    let privileges = report.check(Privileges::prepare(user).map_err(|error| format!("{error:#}")));
    let settings = Settings::from_environment(&mut report);
    let prepared = Prepared::new(settings, &mut report);
    // The check prints no note about rules that have loaded.
    report.notes.clear();
    if let (Some(prepared), Some(privileges)) = (prepared, privileges) {
        match privileges.apply() {
            Ok(()) => prepared.site.router.survey_until(None, &mut report),
            Err(error) => report.errors.push(format!("{error:#}")),
        }
    }
    let problems: Vec<_> = report.errors.iter().chain(&report.defects).collect();
    println!(
        "config: {}",
        if problems.is_empty() { "OK" } else { "INVALID" }
    );
    for problem in &problems {
        println!("  - {problem}");
    }
    for advice in report.warnings.iter().chain(&report.notes) {
        println!("  ! {advice}");
    }
    ExitCode::from(u8::from(!problems.is_empty()))
}
