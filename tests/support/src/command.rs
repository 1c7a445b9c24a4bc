//! Finding and running other programs.

use std::env;
use std::path::PathBuf;
use std::process::Command;

/// The whole `PATH` of a server under test.
pub(crate) const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// The absolute path of an installed program. Looks in `sbin` too, which a user's `PATH` lacks.
#[track_caller]
pub fn program(name: &str) -> PathBuf {
    let search = format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap_or_default());
    env::split_paths(&search)
        .map(|directory| directory.join(name))
        .find(|path| path.is_file())
        .unwrap_or_else(|| {
            panic!(
                "`{name}` is not installed; `make test-deps` or `make test-all-deps` installs it"
            )
        })
}

/// Debian 13's build of a program if `make` has unpacked that, because the installed one lacks HTTP/3.
#[track_caller]
pub(crate) fn with_http3(name: &str) -> PathBuf {
    let unpacked = env::home_dir().map(|it| it.join(format!(".cache/oxphp/trixie/{name}/run")));
    (unpacked.filter(|it| it.is_file())).unwrap_or_else(|| program(name))
}

/// Runs a command that must succeed and returns its standard output.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = match command.output() {
        Ok(output) => output,
        Err(error) => panic!("cannot run {command:?}: {error}"),
    };
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(
        output.status.success(),
        "{command:?} failed with {}:\n{stdout}{}",
        output.status,
        String::from_utf8_lossy(&output.stderr),
    );
    stdout
}
