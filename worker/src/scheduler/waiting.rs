//! The one way to wait. It parks the task where that is possible, and blocks the process elsewhere.

use std::os::fd::RawFd;
use std::time::Duration;

use nix::sys::epoll::EpollFlags;
use php_sapi::fiber;
use shm_proto::channel::Intake;
use shm_proto::monotonic_nanos;

use super::{DRIVING, Driver, Scheduler, TaskId, current, with};
use crate::host::{self, with_exchange};
use crate::request::Starved;

/// What may make a condition come true, beside a `wake`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Wait<'a> {
    /// When to give up, on the monotonic clock.
    pub(crate) until: Option<u64>,
    /// With `poll` events.
    pub(crate) descriptors: &'a [(RawFd, i16)],
    pub(crate) grant: Option<Starved>,
    /// The script knows that it waits, so its worker may take a further request meanwhile.
    pub(crate) admits: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Done,
    TimedOut,
    /// The script ends as soon as the running function returns.
    Interrupted,
    /// Only another task could end this wait, and none can run.
    Hopeless,
}

/// The moment that lies this far ahead.
pub(crate) fn after(seconds: f64) -> u64 {
    monotonic_nanos().saturating_add((seconds * 1e9).ceil() as u64)
}

pub(crate) fn can_park() -> bool {
    (current() != TaskId::OUTER || !DRIVING.get())
        && fiber::may_switch()
        && !host::is_forked_by_script()
}

pub(crate) fn sleep_until(moment: u64) -> Outcome {
    let wait = Wait {
        until: Some(moment),
        admits: true,
        ..Wait::default()
    };
    wait_until(wait, || false)
}

pub(crate) fn wait_until(wait: Wait, mut is_over: impl FnMut() -> bool) -> Outcome {
    while !is_over() {
        let (interruption, deadline) =
            with_exchange(|exchange| (exchange.interruption(), exchange.deadline()))
                .unwrap_or_default();
        if interruption.is_some() {
            php_sapi::request_attention();
            return Outcome::Interrupted;
        }
        if wait.until.is_some_and(|until| until <= monotonic_nanos()) {
            return Outcome::TimedOut;
        }
        let alarm = wait.until.into_iter().chain(deadline).min();
        if can_park() {
            park(&wait, alarm);
        } else if wait.until.is_none() && wait.descriptors.is_empty() && wait.grant.is_none() {
            return Outcome::Hopeless;
        } else {
            block(&wait, alarm);
        }
    }
    Outcome::Done
}

fn park(wait: &Wait, alarm: Option<u64>) {
    let id = current();
    if with(|scheduler| scheduler.begin_wait(id, wait, alarm)) {
        match Driver::new() {
            Some(driver) => drive_until_woken(&driver),
            None => fiber::park(),
        }
    }
    with(|scheduler| scheduler.end_wait(id, wait, alarm));
}

fn drive_until_woken(driver: &Driver) {
    while with(|scheduler| scheduler.current().asleep) {
        match driver.run_ready() {
            true => driver.poll_if_due(),
            false => driver.sleep(Intake::Closed),
        }
    }
}

/// A signal ends it too, so it notices a cancellation.
fn block(wait: &Wait, alarm: Option<u64>) {
    if let Some(starved) = wait.grant {
        with_exchange(|exchange| {
            let over = || exchange.is_granted(starved) || exchange.interruption().is_some();
            exchange.channel().block_until(over);
        });
        return;
    }
    let mut descriptors: Vec<_> = (wait.descriptors.iter())
        .map(|&(fd, events)| libc::pollfd {
            fd,
            events,
            revents: 0,
        })
        .collect();
    let left = alarm.map_or(u64::MAX, |alarm| alarm.saturating_sub(monotonic_nanos()));
    let left = nix::sys::time::TimeSpec::from(Duration::from_nanos(left));
    // SAFETY: both pointers are to live values, and the length is the vector's.
    unsafe {
        let (first, count) = (descriptors.as_mut_ptr(), descriptors.len() as _);
        libc::ppoll(first, count, left.as_ref(), std::ptr::null());
    }
}

impl Scheduler {
    /// Returns false if there is no need to park.
    fn begin_wait(&mut self, id: TaskId, wait: &Wait, alarm: Option<u64>) -> bool {
        self.exclusive_waits += usize::from(!wait.admits);
        self.reactor.timers.extend(alarm.map(|alarm| (alarm, id)));
        if let Some(starved) = wait.grant {
            self.starved.0.push(id);
            self.starved.1.push(starved);
        }
        let watched = wait.descriptors.iter().all(|&(fd, events)| {
            let events = EpollFlags::from_bits_truncate(events.into());
            self.reactor.watch(fd, id, events).is_ok()
        });
        let task = self.current();
        (task.asleep, task.refused_suspensions, task.woken_by) = (watched, 0, None);
        watched
    }

    fn end_wait(&mut self, id: TaskId, wait: &Wait, alarm: Option<u64>) {
        self.exclusive_waits -= usize::from(!wait.admits);
        if let Some(alarm) = alarm {
            self.reactor.timers.remove(&(alarm, id));
        }
        if wait.grant.is_some()
            && let Some(index) = self.starved.0.iter().position(|&task| task == id)
        {
            self.starved.0.swap_remove(index);
            self.starved.1.swap_remove(index);
        }
        for &(fd, _) in wait.descriptors {
            self.reactor.unwatch(fd, id);
        }
    }
}
