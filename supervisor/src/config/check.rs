//! `oxphp config --check`: every start-up check, without binding or starting PHP.

use std::process::ExitCode;

use super::{Config, Report, Variables};

pub fn check() -> ExitCode {
    let mut report = Report::default();
    let variables = Variables::from_environment(&mut report);
    Config::resolve(variables, &mut report);
    let problems: Vec<_> = report.errors.iter().chain(&report.defects).collect();
    println!(
        "config: {}",
        if problems.is_empty() { "OK" } else { "INVALID" }
    );
    for problem in &problems {
        println!("  - {problem}");
    }
    for warning in &report.warnings {
        println!("  ! {warning}");
    }
    ExitCode::from(u8::from(!problems.is_empty()))
}
