//! `oxphp config --check`: every start-up check, without binding or starting PHP.

use std::path::Path;
use std::process::ExitCode;

use crate::config::Report;
use crate::privileges::UserSpec;
use crate::server::Prepared;

pub fn check(user: Option<&UserSpec>, config: Option<&Path>) -> ExitCode {
    let mut report = Report::default();
    let privileges = report
        .check(super::choose_accounts(user, config).map_err(|error| format!("{error:#}")))
        .unwrap_or_default();
    let settings = super::read_settings(config, &mut report);
    let prepared = Prepared::new(settings, &privileges, &mut report);
    // The check prints no note about rules that have loaded.
    report.notes.clear();
    if let Some(prepared) = prepared {
        match privileges.apply() {
            Ok(()) => prepared
                .sites
                .iter()
                .for_each(|it| it.survey_until(None, &mut report)),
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
