//! An `oxphp` process with its output, whether or not it got as far as listening.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use tempfile::NamedTempFile;

use super::{Log, LogLine};
use crate::process::Daemon;
use crate::wait::poll;
use crate::{Process, Signal, Site, wait_for};

/// Processes that die with their parent do so a moment after it.
const STRAY_GRACE: Duration = Duration::from_secs(5);

pub(super) struct Running {
    pub daemon: Daemon,
    pub site: Site,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    /// Every descendant ever seen, since an orphan can no longer be traced to the server.
    seen: Mutex<BTreeSet<Process>>,
}

impl Running {
    #[track_caller]
    pub fn spawn(mut command: Command, site: &Site) -> Self {
        let capture = || tempfile::Builder::new().append(true).tempfile().unwrap();
        let (stdout, stderr) = (capture(), capture());
        command.stdout(stdout.as_file().try_clone().unwrap());
        command.stderr(stderr.as_file().try_clone().unwrap());
        Self {
            daemon: Daemon::spawn(&mut command),
            site: site.clone(),
            stdout,
            stderr,
            seen: Mutex::default(),
        }
    }

    pub fn log(&self) -> Log {
        Log::parse(&read_text(&self.stdout))
    }

    pub fn stderr(&self) -> String {
        read_text(&self.stderr)
    }

    /// The line that announces the listener, or `None` if the server exits without it.
    #[track_caller]
    pub fn wait_until_listening(&self, meanwhile: impl Fn()) -> Option<LogLine> {
        wait_for("the server to listen or exit", || {
            let exited = !self.daemon.process.is_running();
            let line = self.log().find("Server listening").cloned();
            meanwhile();
            (exited || line.is_some()).then_some(line)
        })
    }

    pub fn note_descendants(&self) {
        self.seen.lock().unwrap().extend(self.daemon.process.tree());
    }

    /// Kills and returns the descendants that outlive the exited server.
    pub fn kill_strays(&self) -> Vec<Process> {
        let mut strays = self.seen.lock().unwrap().clone();
        poll(STRAY_GRACE, || {
            strays.retain(|process| process.is_running());
            strays.is_empty().then_some(())
        });
        for stray in &strays {
            stray.signal(Signal::SIGKILL);
        }
        strays.into_iter().collect()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // The test harness shows this only for a failed test.
        if std::thread::panicking() {
            eprintln!("--- server output\n{}{}", self.log(), self.stderr());
        }
    }
}

fn read_text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file.path()).unwrap()).into_owned()
}
