//! Observing processes through `/proc`, and owning the long-running ones we start.

use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::Stat;

use crate::wait::{PATIENCE, poll};

/// One process. The start time tells it from a later one with the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Process {
    pub pid: i32,
    started: u64,
}

impl Process {
    /// The process that has this id now.
    #[track_caller]
    pub fn with_pid(pid: i32) -> Self {
        Self::from_stat(&read_stat(pid).expect("no process has this id"))
    }

    fn from_stat(stat: &Stat) -> Self {
        Self {
            pid: stat.pid,
            started: stat.starttime,
        }
    }

    fn stat(self) -> Option<Stat> {
        read_stat(self.pid).filter(|stat| stat.starttime == self.started)
    }

    /// False once it has exited, reaped or not.
    pub fn is_running(self) -> bool {
        self.stat().is_some_and(|stat| stat.state != 'Z')
    }

    /// Sends a signal, unless the process is gone.
    pub fn signal(self, signal: Signal) {
        if self.is_running() {
            // It may exit between the check and the call, which is as good.
            let _ = kill(Pid::from_raw(self.pid), signal);
        }
    }

    pub fn has_argument(self, argument: &str) -> bool {
        let words = procfs::process::Process::new(self.pid).and_then(|entry| entry.cmdline());
        words.is_ok_and(|words| words.iter().any(|word| word == argument))
    }

    /// Its running children.
    pub fn children(self) -> Vec<Self> {
        self.children_among(&running()).collect()
    }

    fn children_among(self, all: &[Stat]) -> impl Iterator<Item = Self> {
        (all.iter().filter(move |stat| stat.ppid == self.pid)).map(Self::from_stat)
    }

    /// This process and everything running below it.
    pub fn tree(self) -> Vec<Self> {
        self.tree_among(&running())
    }

    fn tree_among(self, all: &[Stat]) -> Vec<Self> {
        let below = self.children_among(all).flat_map(|it| it.tree_among(all));
        std::iter::once(self).chain(below).collect()
    }

    /// User and system time so far, that of reaped children included.
    pub fn cpu_time(self) -> Duration {
        let ticks = self.stat().map_or(0, |stat| {
            stat.utime + stat.stime + (stat.cutime + stat.cstime).unsigned_abs()
        });
        Duration::from_secs_f64(ticks as f64 / procfs::ticks_per_second() as f64)
    }

    /// The most memory it has ever had resident, in bytes.
    #[track_caller]
    pub fn peak_rss(self) -> u64 {
        self.status()
            .and_then(|it| it.vmhwm)
            .expect("the process runs")
            * 1024
    }

    /// The memory it has resident now, in bytes.
    #[track_caller]
    pub fn rss(self) -> u64 {
        self.try_rss().expect("the process runs")
    }

    /// As [`Self::rss`], or `None` once it has begun to exit.
    pub fn try_rss(self) -> Option<u64> {
        Some(self.status()?.vmrss? * 1024)
    }

    /// The part of that which is no file's and not shared: its heaps and stacks.
    #[track_caller]
    pub fn anonymous_rss(self) -> u64 {
        self.try_anonymous_rss().expect("the process runs")
    }

    pub fn try_anonymous_rss(self) -> Option<u64> {
        Some(self.status()?.rssanon? * 1024)
    }

    /// How many descriptors it has open.
    #[track_caller]
    pub fn descriptors(self) -> usize {
        self.try_descriptors().expect("the process runs")
    }

    pub fn try_descriptors(self) -> Option<usize> {
        procfs::process::Process::new(self.pid)
            .ok()?
            .fd_count()
            .ok()
    }

    fn status(self) -> Option<procfs::process::Status> {
        procfs::process::Process::new(self.pid).ok()?.status().ok()
    }

    /// Its proportional share of resident memory in bytes, if the kernel lets us see it.
    pub fn pss(self) -> Option<u64> {
        let rollup = procfs::process::Process::new(self.pid)
            .ok()?
            .smaps_rollup()
            .ok()?;
        let totals = rollup.memory_map_rollup.into_iter().next()?;
        totals.extension.map.get("Pss").copied()
    }
}

/// Raises our own limit on descriptors, which is often 1024, as far as we may.
pub fn allow_many_connections() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
}

fn running() -> Vec<Stat> {
    procfs::process::all_processes()
        .expect("/proc is readable")
        .filter_map(|process| process.ok()?.stat().ok())
        .filter(|stat| stat.state != 'Z')
        .collect()
}

fn read_stat(pid: i32) -> Option<Stat> {
    procfs::process::Process::new(pid).ok()?.stat().ok()
}

/// A child that runs until it is stopped or dropped.
pub struct Daemon {
    child: Child,
    pub process: Process,
}

impl Daemon {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let child = match command.stdin(Stdio::null()).spawn() {
            Ok(child) => child,
            Err(error) => panic!("cannot start {command:?}: {error}"),
        };
        let process = Process::with_pid(child.id() as i32);
        Self { child, process }
    }

    /// `None` if it is still running when patience runs out.
    pub fn wait(&mut self) -> Option<ExitStatus> {
        poll(PATIENCE, || self.child.try_wait().expect("it is our child"))
    }

    /// Sends SIGTERM and waits. `None` if it had to be killed.
    pub fn stop(&mut self) -> Option<ExitStatus> {
        self.process.signal(Signal::SIGTERM);
        let status = self.wait();
        if status.is_none() {
            for process in self.process.tree() {
                process.signal(Signal::SIGKILL);
            }
            self.wait();
        }
        status
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.stop();
    }
}
