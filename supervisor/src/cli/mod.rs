//! The command line, and what each command does.

mod check;
mod control;
mod parse;
mod project;
mod route;
mod run;
mod task_pool;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use shm_proto::VERSION;
use shm_proto::script::USAGE_ERROR;

use crate::config::{ConfigFile, Report, Settings};
use crate::launcher;
use crate::privileges::{Privileges, UserSpec};
use crate::server::{self, Prepared};
use crate::telemetry::logging;
use control::ControlCommand;
use project::Project;
use route::RouteCommand;
use run::RunCommand;

const FEATURES: &str = "php, http2, tls, brotli, zstd, gzip";

enum Command {
    Serve {
        user: Option<UserSpec>,
        config: Option<PathBuf>,
    },
    ServeProject {
        user: Option<UserSpec>,
        project: Project,
    },
    CheckConfig {
        user: Option<UserSpec>,
        config: Option<PathBuf>,
    },
    Control(ControlCommand),
    Route(Box<RouteCommand>),
    Run(RunCommand),
    Help(&'static str),
    Version,
}

pub fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    match arguments.first() {
        Some(first) if first == launcher::ARGUMENT => return launcher::main(),
        None if RunCommand::is_piped_by_parent() => return RunCommand::from_stdin().exec(),
        _ => {}
    }
    match parse::command(&arguments) {
        Ok(Command::Serve { user, config }) => {
            let (user, config) = (user.as_ref(), config.as_deref());
            serve(choose_accounts(user, config), |report| {
                read_settings(config, report)
            })
        }
        Ok(Command::ServeProject { user, project }) => {
            serve(Privileges::prepare(user.as_ref()), |report| {
                project.settings(report)
            })
        }
        Ok(Command::CheckConfig { user, config }) => check::check(user.as_ref(), config.as_deref()),
        Ok(Command::Control(command)) => command.run(),
        Ok(Command::Route(route)) => route.exec(),
        Ok(Command::Run(run)) => run.exec(),
        Ok(Command::Help(text)) => print(text),
        Ok(Command::Version) => print(&format!("oxphp {VERSION}\nfeatures: {FEATURES}\n")),
        Err(error) => {
            eprintln!("oxphp: {error}\nSee 'oxphp --help'.");
            ExitCode::from(USAGE_ERROR)
        }
    }
}

fn read_settings(option: Option<&Path>, report: &mut Report) -> Settings {
    let file = ConfigFile::choose(option).and_then(|path| report.check(ConfigFile::read(&path)));
    Settings::load(file.as_ref(), report)
}

/// With a file, the supervisor shares no site's account.
fn choose_accounts(user: Option<&UserSpec>, config: Option<&Path>) -> anyhow::Result<Privileges> {
    match ConfigFile::choose(config) {
        Some(_) => Privileges::prepare(user)?.separate_sites(),
        None => Privileges::prepare(user),
    }
}

/// The accounts are chosen before logging, which starts the first thread.
fn serve(
    accounts: anyhow::Result<Privileges>,
    read: impl FnOnce(&mut Report) -> Settings,
) -> ExitCode {
    let mut report = Report::default();
    let accounts = accounts.map_err(|error| format!("{error:#}"));
    let privileges = report.check(accounts).unwrap_or_default();
    report.warnings.extend(privileges.warning.clone());
    let settings = read(&mut report);
    let _log_writer = logging::start(&settings.server.log);
    let prepared = Prepared::new(settings, &privileges, &mut report);
    report.log();
    match prepared.map(|prepared| server::run(prepared, &privileges)) {
        Some(Ok(())) => return ExitCode::SUCCESS,
        Some(Err(error)) => tracing::error!("{error:#}"),
        None => {}
    }
    ExitCode::FAILURE
}

fn print(text: &str) -> ExitCode {
    let written = std::io::stdout().write_all(text.as_bytes());
    ExitCode::from(u8::from(written.is_err()))
}
