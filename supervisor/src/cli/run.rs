//! `oxphp run`: this process becomes an `oxphp-worker` that runs one script.

use std::convert::Infallible;
use std::env;
use std::os::unix::process::{CommandExt, parent_id};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use nix::sys::stat::fstat;
use shm_proto::script::{Invocation, Options, SCRIPT_ARGUMENT, SITE_PHP_VARIABLE, Source};

use super::task_pool;
use crate::config::{Report, Settings, is_for_scripts, parse};
use crate::launcher::WorkerExecutable;
use crate::privileges::{Privileges, UserSpec};

/// Lets an `oxphp` tell that a script started it, most likely as `PHP_BINARY`.
const RUN_PID: &str = "OXPHP_RUN_PID";

pub struct RunCommand {
    pub(super) user: Option<UserSpec>,
    pub(super) invocation: Invocation,
}

impl RunCommand {
    /// Scripts feed code to a bare `PHP_BINARY`, and must not get a server for it.
    pub(super) fn is_piped_by_parent() -> bool {
        parent_is_a_script()
            && fstat(std::io::stdin()).is_ok_and(|it| it.st_mode & libc::S_IFMT != libc::S_IFCHR)
    }

    pub(super) fn from_stdin() -> Self {
        Self {
            user: None,
            invocation: Invocation {
                options: Options::default(),
                source: Source::Stdin,
                arguments: Vec::new(),
            },
        }
    }

    /// Returns only if the script could not be started.
    pub fn exec(self) -> ExitCode {
        let Err(error) = self.try_exec();
        eprintln!("oxphp: {error:#}");
        ExitCode::FAILURE
    }

    fn try_exec(mut self) -> Result<Infallible> {
        let (settings, options) = (script_settings()?, &mut self.invocation.options);
        let site = &settings.sites[0];
        options.no_superglobals = !site.pool.superglobals_enabled;
        options.shared = site.shared.for_heap();
        options.hooks = parse::hooks(&site.pool.runtime_hooks, |it| eprintln!("oxphp: {it}"));
        let privileges = match &self.user {
            // The parent's user has been chosen already.
            None if parent_is_a_script() => Privileges::default(),
            user => Privileges::prepare(user.as_ref())?,
        };
        if let Some(warning) = &privileges.warning {
            eprintln!("oxphp: WARN {warning}");
        }
        let php = env::var(SITE_PHP_VARIABLE).ok();
        let executable = Arc::new(WorkerExecutable::open(php.as_deref())?);
        privileges.apply()?;
        if site.tasks.async_workers > 0 {
            task_pool::start_beside_script(settings, &mut self.invocation, &executable)
                .context("Cannot start the async pool")?;
        }
        let error = (executable.command())
            .arg(SCRIPT_ARGUMENT)
            .args(self.invocation.encode())
            .env(RUN_PID, std::process::id().to_string())
            .exec();
        Err(error).context("Cannot run oxphp-worker")
    }
}

fn parent_is_a_script() -> bool {
    env::var(RUN_PID).is_ok_and(|pid| pid.parse() == Ok(parent_id()))
}

/// Reads no other variable, so that a mistake in the server's settings stops no script.
fn script_settings() -> Result<Settings> {
    let mut report = Report::default();
    let applies = |name: &str| name == "SUPERGLOBALS_ENABLED" || is_for_scripts(name);
    let lookup = |name: &str| env::var_os(name).filter(|_| applies(name));
    let settings = Settings::read(None, &lookup, &mut report);
    if settings.sites[0].tasks.async_workers > 0 {
        settings.sites[0].tasks.check_bootstrap(&mut report);
    }
    if let Some(error) = report.errors.first() {
        bail!("{error}");
    }
    for warning in report.warnings {
        eprintln!("oxphp: WARN {warning}");
    }
    Ok(settings)
}
