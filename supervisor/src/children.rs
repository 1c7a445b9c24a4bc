//! Starts child processes, and reaps every child. As PID 1 that includes the orphans of scripts.
//!
//! A child of another user belongs to the launcher, which signals and reports on it over a socket.

use std::collections::{HashMap, HashSet};
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, io, iter};

use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use shm_proto::process::reap_child;
use shm_proto::socket::Socket;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};

/// Children that have not been reaped. While this is locked, their ids cannot be reused.
static RUNNING: LazyLock<Mutex<HashMap<Pid, Waiter>>> = LazyLock::new(Mutex::default);

#[derive(Clone, Serialize, Deserialize)]
pub struct Exit {
    pub success: bool,
    description: String,
}

impl Exit {
    pub fn failure(description: impl Into<String>) -> Self {
        Self {
            success: false,
            description: description.into(),
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

#[derive(Serialize, Deserialize)]
pub enum ChildEvent {
    /// By a signal. It has been continued.
    Stopped,
    Ended(Exit),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum ChildSignal {
    Terminate,
    /// Takes along the processes that the child has started.
    Kill,
}

impl ChildSignal {
    /// `child` must not have been reaped.
    pub fn deliver(self, child: Pid) {
        let _ = match self {
            Self::Terminate => kill(child, Signal::SIGTERM),
            // A very young child has no group yet.
            Self::Kill => kill(child, Signal::SIGKILL).and(killpg(child, Signal::SIGKILL)),
        };
    }
}

/// What has happened to this process's children since the last call.
pub fn events(is_known: impl Fn(Pid) -> bool) -> Vec<(Pid, ChildEvent)> {
    let ended = iter::from_fn(|| reap_child(false)).map(|(pid, status)| {
        let exit = Exit {
            success: status.success(),
            description: status.to_string(),
        };
        (Pid::from_raw(pid), ChildEvent::Ended(exit))
    });
    let mut events: Vec<_> = ended.collect();
    let flags = WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG;
    // A site can stop its processes again and again, so this ends when one comes up twice.
    let mut stopped = HashSet::new();
    while let Ok(WaitStatus::Stopped(pid, _)) = waitid(Id::All, flags)
        && stopped.insert(pid)
    {}
    for pid in stopped.into_iter().filter(|&pid| is_known(pid)) {
        // It has work to finish, even if it is going to be replaced.
        let _ = kill(pid, Signal::SIGCONT);
        events.push((pid, ChildEvent::Stopped));
    }
    events
}

struct Waiter {
    exit: watch::Sender<Option<Exit>>,
    /// It holds one, since nobody asks about a background process's.
    stops: mpsc::Sender<()>,
}

impl Waiter {
    /// Returns whether the child lives on.
    fn tell(&self, event: ChildEvent) -> bool {
        match event {
            ChildEvent::Stopped => _ = self.stops.try_send(()),
            ChildEvent::Ended(exit) => _ = self.exit.send_replace(Some(exit)),
        }
        self.exit.borrow().is_none()
    }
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
    for (pid, event) in events(|pid| running.contains_key(&pid)) {
        if running.get(&pid).is_some_and(|waiter| !waiter.tell(event)) {
            running.remove(&pid);
        }
    }
}

/// Runs `work`, which starts a program and waits for it, with the reaper kept from taking it.
pub fn without_reaping<T>(work: impl FnOnce() -> T) -> T {
    let _running = RUNNING.lock();
    work()
}

enum Parent {
    ThisProcess(Pid),
    Launcher(Arc<AsyncFd<Socket>>),
}

pub struct Child {
    parent: Parent,
    exit: watch::Receiver<Option<Exit>>,
    stops: mpsc::Receiver<()>,
}

impl Child {
    fn new(parent: Parent) -> (Self, Waiter) {
        let ((exits, exit), (stopped, stops)) = (watch::channel(None), mpsc::channel(1));
        let waiter = Waiter {
            exit: exits,
            stops: stopped,
        };
        let child = Self {
            parent,
            exit,
            stops,
        };
        (child, waiter)
    }

    /// The child gets its own process group, so a signal to the server's group does not reach it.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        std::os::unix::process::CommandExt::process_group(command, 0);
        let mut running = RUNNING.lock();
        let pid = Pid::from_raw(command.spawn()?.id() as i32);
        let (child, waiter) = Self::new(Parent::ThisProcess(pid));
        running.insert(pid, waiter);
        Ok(child)
    }

    /// The child that the launcher reports on through `socket`. It is killed when this is dropped.
    pub fn of_launcher(socket: Socket) -> io::Result<Self> {
        socket.set_nonblocking()?;
        // SAFETY: the socket owns its descriptor, and never changes it.
        let socket = Arc::new(unsafe { AsyncFd::register(socket) }?);
        let (child, waiter) = Self::new(Parent::Launcher(socket.clone()));
        tokio::spawn(async move {
            loop {
                let event = tokio::select! {
                    received = socket.async_io(Interest::READABLE, Socket::receive) => received,
                    () = waiter.exit.closed() => return,
                };
                let event = match event {
                    Ok(Some((event, _))) => event,
                    // It has closed its end with a signal unread. Its last word is still to come.
                    Err(error) if error.kind() == io::ErrorKind::ConnectionReset => continue,
                    _ => ChildEvent::Ended(Exit::failure("the launcher has gone")),
                };
                if !waiter.tell(event) {
                    return;
                }
            }
        });
        Ok(child)
    }

    /// Whether a signal has stopped it since the last call. It has been continued by now.
    pub fn poll_stopped(&mut self, cx: &mut Context) -> bool {
        iter::from_fn(|| (self.stops.poll_recv(cx) == Poll::Ready(Some(()))).then_some(())).count()
            > 0
    }

    pub fn signal(&self, signal: ChildSignal) {
        match &self.parent {
            Parent::Launcher(socket) => _ = socket.get_ref().send(&signal, &[]),
            Parent::ThisProcess(pid) => {
                let _running = RUNNING.lock();
                if self.exit.borrow().is_none() {
                    signal.deliver(*pid);
                }
            }
        }
    }

    /// Returns when it has ended. The future does not borrow the child.
    pub fn ended(&self) -> impl Future<Output = Exit> + use<> {
        let mut exit = self.exit.clone();
        async move {
            let exit = exit.wait_for(Option::is_some).await;
            (exit.ok().and_then(|it| it.clone())).unwrap_or(Exit::failure("not known"))
        }
    }

    /// Waits for a child that has been told to end, and kills it if it does not. Says how it ended.
    pub async fn finish(&self) -> String {
        self.finish_within(Duration::from_secs(2)).await.to_string()
    }

    pub async fn finish_within(&self, grace: Duration) -> Exit {
        /// A process may be root's, or stuck in the kernel.
        const KILL_TIME: Duration = Duration::from_secs(10);
        if let Ok(exit) = tokio::time::timeout(grace, self.ended()).await {
            return exit;
        }
        self.signal(ChildSignal::Kill);
        (tokio::time::timeout(KILL_TIME, self.ended()).await).unwrap_or(Exit::failure("not ended"))
    }
}
