//! Background processes: the scripts that a site's `process` keeps running, or runs on a schedule.

mod process;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::config::ProcessSettings;
use crate::launcher::SiteLauncher;
use crate::sites::{Release, Site};
use process::{BackgroundProcess, RunLock};

/// A site's name, a command with its schedule, and which of its copies it is.
type LockKey = (String, String, Option<String>, usize);

/// Those of all sites.
pub struct Background {
    /// A site's processes are told to end when its guard is dropped.
    running: Mutex<Vec<(Arc<Site>, DropGuard)>>,
    /// They outlast a release, so that a process and its successor never run at once.
    locks: Mutex<HashMap<LockKey, Weak<RunLock>>>,
    /// How long a process has from SIGTERM until it is killed.
    drain_time: Duration,
    tasks: TaskTracker,
}

impl Background {
    pub fn new(drain_time: Duration) -> Self {
        Self {
            running: Mutex::default(),
            locks: Mutex::default(),
            drain_time,
            tasks: TaskTracker::new(),
        }
    }

    /// Ends the processes of any other release, and starts those that these lack.
    pub fn follow(&self, releases: &[Arc<Release>]) {
        let mut running = self.running.lock();
        running.retain(|(site, _)| releases.iter().any(|it| Arc::ptr_eq(&it.site, site)));
        self.locks.lock().retain(|_, lock| lock.strong_count() > 0);
        for Release { site, pool, .. } in releases.iter().map(Arc::as_ref) {
            if let (Some(pool), Some(_)) = (pool, &site.settings.process)
                && !running.iter().any(|(known, _)| Arc::ptr_eq(known, site))
            {
                running.push((site.clone(), self.start(site, &pool.launcher)));
            }
        }
    }

    pub fn tell_to_end(&self) {
        self.running.lock().clear();
    }

    /// Returns when every process has ended.
    pub async fn stop(&self) {
        self.tell_to_end();
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn start(&self, site: &Site, launcher: &SiteLauncher) -> DropGuard {
        let (name, ending) = (site.settings.name(), CancellationToken::new());
        // Two entries may be alike, and their copies are then numbered together.
        let mut copies = HashMap::new();
        for settings in site.settings.process.iter().flatten() {
            let command = &settings.command;
            let schedule = settings.schedule.as_ref().map(|it| it.as_str());
            for _ in 0..settings.count {
                let copy = copies.entry((command, schedule)).or_insert(0);
                *copy += 1;
                let key = (
                    name.into(),
                    command.clone(),
                    schedule.map(Into::into),
                    *copy,
                );
                let process = BackgroundProcess {
                    site: name.into(),
                    settings: settings.clone(),
                    directory: working_directory(site.router.document_root(), settings),
                    launcher: launcher.clone(),
                    lock: self.lock(key),
                    ending: ending.clone(),
                    drain_time: self.drain_time,
                    metrics: site.metrics,
                };
                self.tasks.spawn(process.run());
            }
        }
        ending.drop_guard()
    }

    fn lock(&self, key: LockKey) -> Arc<RunLock> {
        let mut locks = self.locks.lock();
        let known = locks.entry(key).or_default();
        let lock = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&lock);
        lock
    }
}

/// The document root if it has the script, as with `wp-cron.php`. Otherwise the folder above, where
/// frameworks keep theirs.
fn working_directory(root: &Path, process: &ProcessSettings) -> PathBuf {
    let is_in_root = |word: &String| {
        word.ends_with(".php") && Path::new(word).is_relative() && root.join(word).is_file()
    };
    match root.parent() {
        Some(parent) if !process.arguments.iter().any(is_in_root) => parent.into(),
        _ => root.into(),
    }
}
