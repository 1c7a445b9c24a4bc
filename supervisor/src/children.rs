//! Starts child processes, and reaps every child. As PID 1 that includes the orphans of scripts.

use std::collections::HashMap;
use std::io;
use std::process::Command;
use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use parking_lot::Mutex;
use shm_proto::process::reap_child;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};

/// Children that have not been reaped. While this is locked, their ids cannot be reused.
static RUNNING: LazyLock<Mutex<HashMap<Pid, Waiter>>> = LazyLock::new(Mutex::default);

struct Waiter {
    ending: oneshot::Sender<String>,
    stops: mpsc::UnboundedSender<()>,
}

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
            let _ = waiter.ending.send(status.to_string());
        }
    }
    let flags = WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG;
    while let Ok(WaitStatus::Stopped(pid, _)) = waitid(Id::All, flags) {
        // It has work to finish, even if it is going to be replaced.
        if let Some(waiter) = running.get(&pid) {
            let _ = kill(pid, Signal::SIGCONT);
            let _ = waiter.stops.send(());
        }
    }
}

pub struct Child {
    pid: Pid,
    ending: oneshot::Receiver<String>,
    stops: mpsc::UnboundedReceiver<()>,
}

impl Child {
    /// The child gets its own process group, so a signal to the server's group does not reach it.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        std::os::unix::process::CommandExt::process_group(command, 0);
        let mut running = RUNNING.lock();
        let pid = Pid::from_raw(command.spawn()?.id() as i32);
        let ((ends, ending), (stopped, stops)) = (oneshot::channel(), mpsc::unbounded_channel());
        let waiter = Waiter {
            ending: ends,
            stops: stopped,
        };
        running.insert(pid, waiter);
        Ok(Self { pid, ending, stops })
    }

    /// Whether a signal has stopped it since the last call. It has been continued by now.
    pub fn poll_stopped(&mut self, cx: &mut Context) -> bool {
        std::iter::from_fn(|| (self.stops.poll_recv(cx) == Poll::Ready(Some(()))).then_some(()))
            .count()
            > 0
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
