//! The `oxphp-worker`, or `oxphp-worker-8.5` and so on, that is installed beside `oxphp`.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Output};

use anyhow::{Context, Result, bail, ensure};
use shm_proto::VERSION;

use crate::children;

/// How the dynamic loader exits when a library is missing.
const LOADER_FAILURE: i32 = 127;

/// Held open, so that it still starts once its directory is closed to us or an upgrade has
/// replaced it.
pub struct WorkerExecutable {
    path: PathBuf,
    file: File,
}

impl WorkerExecutable {
    /// Finds the one for a version of PHP, and checks that it loads and is of oxphp's version.
    pub fn open(php: Option<&str>) -> Result<Self> {
        let suffix = php.map(|version| format!("-{version}")).unwrap_or_default();
        let path = std::env::current_exe()?.with_file_name(format!("oxphp-worker{suffix}"));
        let name = path.display().to_string();
        let purpose = php.map(|it| format!(" for PHP {it}")).unwrap_or_default();
        let missing =
            || format!("Cannot run {name}, which must be installed beside oxphp{purpose}");
        // O_PATH needs no permission to read the file.
        let file = (File::options().read(true).custom_flags(libc::O_PATH))
            .open(&path)
            .with_context(missing)?;
        let answer = children::without_reaping(|| Command::new(&path).arg("--version").output());
        check_version(&name, &answer.with_context(missing)?)?;
        Ok(Self { path, file })
    }

    /// Valid for as long as `self` lives.
    pub fn command(&self) -> Command {
        let mut command = Command::new(format!("/proc/self/fd/{}", self.file.as_raw_fd()));
        command.arg0(&self.path);
        command
    }
}

fn check_version(name: &str, answer: &Output) -> Result<()> {
    let [version, complaint] =
        [&answer.stdout, &answer.stderr].map(|text| String::from_utf8_lossy(text));
    let (version, complaint, status) = (version.trim(), complaint.trim(), answer.status);
    if status.code() == Some(LOADER_FAILURE) {
        bail!(
            "Cannot load the PHP library ({complaint}). Install PHP's embed library: on \
             Debian or Ubuntu, apt-get install libphp-embed"
        );
    }
    ensure!(status.success(), "{name} failed ({status}): {complaint}");
    ensure!(
        version == VERSION,
        "{name} is version {version}, but oxphp is {VERSION}. Install both from one build"
    );
    Ok(())
}
