//! Starts child processes, and reaps every child. As PID 1 that includes the orphans of scripts.

use std::collections::HashMap;
use std::io;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;
use shm_proto::process::reap_child;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

/// Children that have not been reaped. While this is locked, their ids cannot be reused.
static RUNNING: LazyLock<Mutex<HashMap<Pid, oneshot::Sender<String>>>> =
    LazyLock::new(Mutex::default);

/// From now on, nothing else may wait for a child.
pub fn start_reaping() -> io::Result<()> {
    let mut exits = signal(SignalKind::child())?;
    tokio::spawn(async move {
        loop {
            reap();
            exits.recv().await;
        }
    });
    Ok(())
}

fn reap() {
    let mut running = RUNNING.lock();
    while let Some((pid, status)) = reap_child(false) {
        if let Some(waiter) = running.remove(&Pid::from_raw(pid)) {
            let _ = waiter.send(status.to_string());
        }
    }
}

pub struct Child {
    pid: Pid,
    ending: oneshot::Receiver<String>,
}

impl Child {
    /// The child gets its own process group, so a signal to the server's group does not reach it.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        std::os::unix::process::CommandExt::process_group(command, 0);
        // A script could otherwise show the profiler's secrets, as phpinfo() does, or speak to
        // systemd in the server's name.
        for name in [
            "PROFILER_AUTH_TOKEN",
            "PROFILER_EXPORT_AUTH_TOKEN",
            "PROFILER_EXPORT_URL",
            "NOTIFY_SOCKET",
            "WATCHDOG_USEC",
            "WATCHDOG_PID",
            "LISTEN_FDS",
            "LISTEN_PID",
            "LISTEN_FDNAMES",
        ] {
            command.env_remove(name);
        }
        let mut running = RUNNING.lock();
        let pid = Pid::from_raw(command.spawn()?.id() as i32);
        let (sender, ending) = oneshot::channel();
        running.insert(pid, sender);
        Ok(Self { pid, ending })
    }

    /// Waits for a child that has been told to end, and kills it if it does not. Says how it ended.
    pub async fn finish(mut self) -> String {
        const GRACE: Duration = Duration::from_secs(2);
        if let Ok(ending) = tokio::time::timeout(GRACE, &mut self.ending).await {
            return ending.unwrap_or_default();
        }
        if RUNNING
            .lock()
            .get(&self.pid)
            .map(|_| kill(self.pid, Signal::SIGKILL))
            != Some(Ok(()))
        {
            return "not ended".into();
        }
        self.ending.await.unwrap_or_default()
    }
}
