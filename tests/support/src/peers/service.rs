//! Running third-party daemons out of a temporary directory.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::command::SYSTEM_PATH;
use crate::process::Daemon;
use crate::site::{SERVER_USER, hand_to_server_user, is_root, temp_dir};
use crate::{Process, program, wait_until};

/// Daemons that share a directory and a log. They stop, in the order started, before it goes.
pub(super) struct Services {
    daemons: Vec<Daemon>,
    dir: TempDir,
}

impl Services {
    pub fn new() -> Self {
        let dir = temp_dir();
        hand_to_server_user(dir.path());
        Self {
            daemons: Vec::new(),
            dir,
        }
    }

    /// For a server on a unix socket, where the directory's permissions stand in for a password.
    pub fn private() -> Self {
        let services = Self::new();
        fs::set_permissions(services.dir(), Permissions::from_mode(0o700)).unwrap();
        services
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn processes(&self) -> Vec<Process> {
        self.daemons.iter().map(|daemon| daemon.process).collect()
    }

    /// Writes a configuration file, replacing `@DIR@`, `@LOG@` and each `@NAME@` of `values`.
    pub fn configure(&self, name: &str, template: &str, values: &[(&str, String)]) -> PathBuf {
        let common = [("DIR", self.dir().to_owned()), ("LOG", self.log_path())]
            .map(|(key, path)| (key, path.display().to_string()));
        let text = values
            .iter()
            .chain(&common)
            .fold(template.to_owned(), |text, (key, value)| {
                text.replace(&format!("@{key}@"), value)
            });
        let path = self.dir().join(name);
        fs::write(&path, text).unwrap();
        path
    }

    /// A command for [`Self::start`].
    #[track_caller]
    pub fn command(&self, name: &str) -> Command {
        self.through_setpriv(&[], &program(name))
    }

    /// As [`Self::command`], for a program that must not run as root.
    pub fn unprivileged(&self, path: &Path) -> Command {
        let account = [
            "--reuid",
            SERVER_USER,
            "--regid",
            SERVER_USER,
            "--clear-groups",
        ];
        self.through_setpriv(if is_root() { &account } else { &[] }, path)
    }

    fn through_setpriv(&self, options: &[&str], path: &Path) -> Command {
        // Some of them leave our process group, and would survive Ctrl-C.
        let mut command = Command::new(program("setpriv"));
        command
            .args(options)
            .args(["--pdeathsig", "TERM"])
            .arg(path);
        command
            .env_clear()
            .env("PATH", SYSTEM_PATH)
            .current_dir(self.dir());
        command
    }

    #[track_caller]
    pub fn start(&mut self, command: &mut Command, is_ready: impl Fn() -> bool) {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.log_path())
            .unwrap();
        let daemon = Daemon::spawn(command.stdout(log.try_clone().unwrap()).stderr(log));
        wait_until(&format!("{command:?} to be ready"), || {
            assert!(daemon.process.is_running(), "{command:?} exited");
            is_ready()
        });
        self.daemons.push(daemon);
    }

    fn log_path(&self) -> PathBuf {
        self.dir().join("services.log")
    }
}

impl Drop for Services {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read(self.log_path()).unwrap_or_default();
            eprintln!("--- peer output\n{}", String::from_utf8_lossy(&log));
        }
    }
}
