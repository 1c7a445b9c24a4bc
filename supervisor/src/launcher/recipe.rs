//! The user, executable, environment and php.ini values that a site's processes start with.

use std::collections::HashMap;
use std::env;
use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;
use nix::unistd::{Gid, Uid, getegid, geteuid};
use shm_proto::control::PROTOTYPE_ARGUMENT;
use shm_proto::script::{SITE_INI_VARIABLE, SITE_PHP_VARIABLE};
use shm_proto::site_socket::{SITE_ROOT_VARIABLE, SITE_VARIABLE};

use super::messages::Program;
use super::state::{self, SiteDirectories};
use super::{WorkerExecutable, confinement};
use crate::config::{PhpEnvironment, SiteConfig, SiteSettings};
use crate::privileges::Account;

/// What a `[[site]]` gets of the server's environment, besides `LC_*`. The rest may be secret.
const INHERITED: [&str; 7] = [
    "PATH",
    "LANG",
    "LANGUAGE",
    "TZ",
    "LD_LIBRARY_PATH",
    "PHPRC",
    "PHP_INI_SCAN_DIR",
];

pub(super) struct Recipe {
    /// `None` for the user of the process that starts them.
    pub(super) account: Option<Account>,
    executable: Arc<WorkerExecutable>,
    oxphp: PathBuf,
    /// The state directory, if its certificate store belongs to the user of these processes.
    pub(super) closes_store_in: Option<Box<Path>>,
    /// `None` for a site that has only its `variables`.
    inherited: Option<PhpEnvironment>,
    /// A later one wins, and one without a value is removed.
    variables: Vec<(OsString, Option<OsString>)>,
    /// The site's settings, which `oxphp run` can learn only from variables. The others win.
    for_scripts: Vec<(String, OsString)>,
}

/// What all recipes share.
pub(super) struct Recipes {
    oxphp: PathBuf,
    state_dir: PathBuf,
    /// By version of PHP.
    executables: HashMap<Option<String>, Arc<WorkerExecutable>>,
}

impl Recipes {
    pub(super) fn new(state_dir: &Path) -> io::Result<Self> {
        Ok(Self {
            oxphp: env::current_exe()?,
            state_dir: state_dir.into(),
            executables: HashMap::new(),
        })
    }

    pub(super) fn executable(&mut self, php: Option<&str>) -> Result<Arc<WorkerExecutable>> {
        let version = php.map(String::from);
        if let Some(known) = self.executables.get(&version) {
            return Ok(known.clone());
        }
        let opened = Arc::new(WorkerExecutable::open(php)?);
        self.executables.insert(version, opened.clone());
        Ok(opened)
    }

    /// `is_listed` is for a `[[site]]`, which has others to be kept from.
    pub(super) fn make(
        &mut self,
        site: &SiteConfig,
        is_listed: bool,
        account: Option<Account>,
    ) -> Result<Recipe> {
        let settings = &site.settings;
        let mut recipe = Recipe {
            executable: self.executable(settings.php.as_deref())?,
            oxphp: self.oxphp.clone(),
            inherited: (!is_listed).then(|| site.environment.clone()),
            variables: Vec::new(),
            for_scripts: settings.variables_for_scripts(),
            closes_store_in: None,
            account: None,
        };
        let mut directories = None;
        if is_listed {
            let is_inherited = |name: &str| INHERITED.contains(&name) || name.starts_with("LC_");
            (env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_inherited)))
                .for_each(|(name, value)| recipe.set(name, Some(value)));
            directories = self.directories(settings.owner(), account.as_ref())?;
        }
        if is_listed || account.is_some() {
            let user = account.clone().map_or_else(Account::current, Ok)?;
            (user.variables().into_iter()).for_each(|(name, value)| recipe.set(name, value));
        }
        (directories.iter()).for_each(|it| recipe.set("TMPDIR", Some(&it.temporary)));
        (settings.realtime.broadcast_variables()).for_each(|it| recipe.set(it.0, Some(it.1)));
        (settings.env.iter().flatten()).for_each(|(name, value)| recipe.set(name, Some(value)));
        let cached_root = (settings.document_root.as_ref()).filter(|_| settings.has_page_cache());
        recipe.set(
            SITE_ROOT_VARIABLE,
            cached_root.and_then(|it| std::path::absolute(it).ok()),
        );
        recipe.set(SITE_PHP_VARIABLE, settings.php.as_ref());
        recipe.set(SITE_INI_VARIABLE, ini_lines(settings, directories.as_ref()));
        Ok(Recipe { account, ..recipe })
    }

    fn directories(
        &self,
        site: &str,
        account: Option<&Account>,
    ) -> Result<Option<SiteDirectories>> {
        let owner = account.map(|it| (Uid::from_raw(it.uid), Gid::from_raw(it.gid)));
        let made = state::site_directories(
            &self.state_dir,
            site,
            owner.unwrap_or((geteuid(), getegid())),
        );
        match made {
            // Sites of one user are not kept apart in any case.
            Err(error) if owner.is_none() => {
                tracing::warn!(
                    site,
                    "The site shares PHP's sessions and temporary files: {error}"
                );
                Ok(None)
            }
            made => Ok(Some(made?)),
        }
    }
}

impl Recipe {
    /// Changes nothing of this process's environment.
    pub(super) fn plain(executable: Arc<WorkerExecutable>) -> Self {
        Self {
            account: None,
            executable,
            oxphp: PathBuf::new(),
            closes_store_in: None,
            inherited: Some(PhpEnvironment::default()),
            variables: Vec::new(),
            for_scripts: Vec::new(),
        }
    }

    fn set(&mut self, name: impl Into<OsString>, value: Option<impl Into<OsString>>) {
        self.variables.push((name.into(), value.map(Into::into)));
    }

    /// It does not switch to the account.
    pub(super) fn command(&self, program: &Program, standard: [OwnedFd; 3]) -> Command {
        let mut command = match program {
            Program::Prototype => self.prototype(),
            Program::Script {
                arguments,
                directory,
                ..
            } => self.script(arguments, directory),
        };
        match &self.inherited {
            Some(environment) => environment.apply_to(&mut command),
            None => _ = command.env_clear(),
        }
        if let Program::Script { site, .. } = program {
            command.env(SITE_VARIABLE, site);
            command.envs(self.for_scripts.iter().cloned());
        }
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if let Some(state_dir) = &self.closes_store_in {
            confinement::close_store(&mut command, state_dir);
        }
        let [input, output, errors] = standard;
        command.stdin(input).stdout(output).stderr(errors);
        command
    }

    fn prototype(&self) -> Command {
        let mut command = self.executable.command();
        command.arg(PROTOTYPE_ARGUMENT);
        if self.account.is_some() {
            // The server's own directory may lie inside one that is closed to the site.
            command.current_dir("/");
        }
        command
    }

    fn script(&self, arguments: &[String], directory: &Path) -> Command {
        let mut command = Command::new(&self.oxphp);
        // A server that has been told to stay root has its scripts do so too.
        let stays_root = self.account.is_none() && geteuid().is_root();
        (command.arg("run").args(stays_root.then_some("--user=root")))
            .args(arguments)
            .current_dir(directory);
        // SAFETY: the closure makes one system call, and allocates nothing.
        unsafe { command.pre_exec(|| Ok(set_pdeathsig(Signal::SIGKILL)?)) };
        command
    }
}

/// The site's values over php.ini, one directive a line.
fn ini_lines(site: &SiteSettings, directories: Option<&SiteDirectories>) -> Option<String> {
    let own = site.ini.as_deref().unwrap_or_default();
    let mut lines = Vec::new();
    if let Some(directories) = directories {
        let temporary = directories.temporary.to_string_lossy();
        lines.extend(["sys_temp_dir", "upload_tmp_dir"].map(|name| directive(name, &temporary)));
        if !own
            .iter()
            .any(|(name, _)| name.starts_with("session.save_"))
        {
            lines.extend([
                directive("session.save_handler", "files"),
                directive("session.save_path", &directories.sessions.to_string_lossy()),
                // Debian turns this off for a cleaner of its own, which does not look here.
                directive("session.gc_probability", "1"),
            ]);
        }
    }
    lines.extend(own.iter().map(|(name, value)| directive(name, value)));
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// A value is plain text, unless it is a switch or a mask of error levels.
fn directive(name: &str, value: &str) -> String {
    let is_switch = ["on", "off", "true", "false"].contains(&&*value.to_ascii_lowercase());
    let is_in_mask = |c: char| c.is_ascii_alphanumeric() || "_ &|^~".contains(c);
    if is_switch || (value.starts_with("E_") && value.chars().all(is_in_mask)) {
        return format!("{name}={value}");
    }
    let escaped = (value.replace('\\', r"\\").replace('"', "\\\"")).replace('$', r"\$");
    format!("{name}=\"{escaped}\"")
}
