//! The one place where the process sleeps: on its bell, its timers and its descriptors.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use rustc_hash::FxHashMap;

use super::FiberId;

/// An event that only ends the sleep. Any other carries its descriptor, and above that the
/// number of its arming.
const WAKE_UP: u64 = u64::MAX;

#[derive(Default)]
struct Watchers {
    fibers: Vec<(FiberId, EpollFlags)>,
    /// A file that a child process keeps open stays in epoll after its number has gone to another.
    /// This tells its events apart.
    arming: u32,
}

pub(super) struct Reactor {
    epoll: Epoll,
    /// Finer than epoll's milliseconds.
    timer: TimerFd,
    /// It only moves earlier: a timer that fires too soon costs one idle turn, but setting it anew
    /// would cost a system call in every turn.
    armed_for: Option<u64>,
    pub(super) timers: BTreeSet<(u64, FiberId)>,
    watchers: FxHashMap<RawFd, Watchers>,
    watcher_count: usize,
    events: Vec<EpollEvent>,
}

impl Reactor {
    pub(super) fn new(bell: Option<BorrowedFd>) -> nix::Result<Self> {
        let reactor = Self {
            epoll: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
            timer: TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?,
            armed_for: None,
            timers: BTreeSet::new(),
            watchers: FxHashMap::default(),
            watcher_count: 0,
            events: vec![EpollEvent::empty(); 256],
        };
        for source in bell.into_iter().chain([reactor.timer.as_fd()]) {
            reactor.listen(source)?;
        }
        Ok(reactor)
    }

    /// Has a further bell end the sleep, until it is closed.
    pub(super) fn listen(&self, bell: BorrowedFd) -> nix::Result<()> {
        let edges = EpollFlags::EPOLLIN | EpollFlags::EPOLLET;
        self.epoll.add(bell, EpollEvent::new(edges, WAKE_UP))
    }

    pub(super) fn is_watching(&self) -> bool {
        self.watcher_count > 0
    }

    /// Fails for what epoll cannot watch, such as a regular file, which is always ready.
    pub(super) fn watch(
        &mut self,
        fd: RawFd,
        fiber: FiberId,
        events: EpollFlags,
    ) -> nix::Result<()> {
        let watchers = self.watchers.entry(fd).or_default();
        watchers.fibers.push((fiber, events));
        self.watcher_count += 1;
        match arm(&self.epoll, fd, watchers) {
            // But never with urgent data.
            Err(Errno::EPERM) if events == EpollFlags::EPOLLPRI => Ok(()),
            result => result,
        }
    }

    /// The kernel's registration stays, and causes at most one idle turn.
    pub(super) fn unwatch(&mut self, fd: RawFd, fiber: FiberId) {
        if let Some(watchers) = self.watchers.get_mut(&fd) {
            let removed = watchers.fibers.extract_if(.., |(id, _)| *id == fiber);
            self.watcher_count -= removed.count();
        }
    }

    /// Reports the fibers whose descriptor is ready. With `sleep`, it first waits for one, for the
    /// next timer, the bell or a signal.
    pub(super) fn poll(&mut self, sleep: bool, mut wake: impl FnMut(FiberId, RawFd, EpollFlags)) {
        if sleep
            && let Some(&(next, _)) = self.timers.first()
            && self.armed_for.is_none_or(|armed| next < armed)
        {
            let at = Expiration::OneShot(Duration::from_nanos(next.min(i64::MAX as u64)).into());
            (self.timer.set(at, TimerSetTimeFlags::TFD_TIMER_ABSTIME))
                .expect("the timer takes any time");
            self.armed_for = Some(next);
        }
        let timeout = match sleep {
            true => EpollTimeout::NONE,
            false => EpollTimeout::ZERO,
        };
        let count = match self.epoll.wait(&mut self.events, timeout) {
            Err(Errno::EINTR) => 0,
            result => result.expect("a script has closed the scheduler's descriptor"),
        };
        let events = self.events[..count].iter();
        for event in events.filter(|event| event.data() != WAKE_UP) {
            let fd = event.data() as RawFd;
            let is_current =
                |watchers: &&mut Watchers| watchers.arming == (event.data() >> 32) as u32;
            let Some(watchers) = self.watchers.get_mut(&fd).filter(is_current) else {
                continue;
            };
            let always = EpollFlags::EPOLLERR | EpollFlags::EPOLLHUP;
            let concerned =
                |(_, wanted): &mut (_, EpollFlags)| event.events().intersects(*wanted | always);
            for (fiber, _) in watchers.fibers.extract_if(.., concerned) {
                self.watcher_count -= 1;
                wake(fiber, fd, event.events());
            }
            if !watchers.fibers.is_empty() {
                let _ = arm(&self.epoll, fd, watchers);
            }
        }
    }

    /// Reports the fibers whose time has come.
    pub(super) fn expire(&mut self, now: u64, mut wake: impl FnMut(FiberId)) {
        self.armed_for.take_if(|armed| *armed <= now);
        while let Some(&(_, fiber)) = self.timers.first().filter(|&&(at, _)| at <= now) {
            self.timers.pop_first();
            wake(fiber);
        }
    }

    pub(super) fn forget_timer(&mut self) {
        self.armed_for = None;
    }

    pub(super) fn has_timers(&self) -> bool {
        !self.timers.is_empty() || self.armed_for.is_some()
    }
}

/// One system call for a descriptor that has been watched before.
fn arm(epoll: &Epoll, fd: RawFd, watchers: &mut Watchers) -> nix::Result<()> {
    watchers.arming = watchers.arming.wrapping_add(1);
    let events =
        (watchers.fibers.iter()).fold(EpollFlags::EPOLLONESHOT, |all, (_, events)| all | *events);
    let mut event = EpollEvent::new(events, u64::from(watchers.arming) << 32 | fd as u64);
    // SAFETY: the number only goes to the kernel, which refuses one that is not open.
    let fd = unsafe { BorrowedFd::borrow_raw(fd) };
    match epoll.modify(fd, &mut event) {
        Err(Errno::ENOENT) => epoll.add(fd, event),
        result => result,
    }
}
