//! `oxphp config --check`: every start-up check, without binding or starting PHP.

use std::process::ExitCode;

use super::{Config, Report, Variables};
use crate::privileges::{Privileges, UserSpec};

pub fn check(user: Option<&UserSpec>) -> ExitCode {
    let mut report = Report::default();
    let privileges = report.check(Privileges::prepare(user).map_err(|error| format!("{error:#}")));
    let variables = Variables::from_environment(&mut report);
    let config = Config::resolve(variables, &mut report);
    // The rules at the top of the root are no news.
    report.notes.clear();
    if let (Some(config), Some(privileges)) = (config, privileges) {
        match privileges.apply() {
            Ok(()) => config.site.router.survey(&mut report),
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
