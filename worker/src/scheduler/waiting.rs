//! The one way to wait. It parks the task where that is possible, and blocks the process elsewhere.

use std::os::fd::RawFd;
use std::time::Duration;

use nix::sys::epoll::EpollFlags;
use php_sapi::extension::{RUNTIME_EXCEPTION, Result};
use php_sapi::{fiber, guard};
use shm_proto::channel::Intake;
use shm_proto::monotonic_nanos;

use super::driver::is_driving;
use super::{Driver, Scheduler, TaskId, current, family, grace, stalls, with};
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

/// For a function of our own API that has waited for `what`. Only `Done` and `TimedOut` pass.
pub(crate) fn require(outcome: Outcome, what: &str) -> Result<()> {
    match outcome {
        Outcome::Done | Outcome::TimedOut => Ok(()),
        Outcome::Interrupted => Err(guard::interrupt_function()),
        Outcome::Hopeless => Err(RUNTIME_EXCEPTION.throw(format!(
            "The wait for {what} would never end, because no other coroutine can run"
        ))),
    }
}

/// The moment that lies this far ahead.
pub(crate) fn after(seconds: f64) -> u64 {
    monotonic_nanos().saturating_add((seconds * 1e9).ceil() as u64)
}

pub(crate) fn can_park() -> bool {
    (current() != TaskId::OUTER || !is_driving())
        && fiber::may_switch()
        && !host::is_forked_by_script()
}

/// A sleep of our own API.
pub(crate) fn sleep(seconds: f64) {
    if seconds > 0.0 {
        let wait = Wait {
            until: Some(after(seconds)),
            admits: true,
            ..Wait::default()
        };
        wait_until(wait, || false);
    }
}

pub(crate) fn wait_until(wait: Wait, is_over: impl FnMut() -> bool) -> Outcome {
    let outside = wait.until.is_some() || !wait.descriptors.is_empty() || wait.grant.is_some();
    let prospect = match outside {
        true => Prospect::Outside,
        false => Prospect::OtherTask,
    };
    wait_with(&wait, prospect, true, is_over)
}

/// Waits for tasks to end, which must `wake` this one.
pub(crate) fn join(have_ended: impl FnMut() -> bool) -> Outcome {
    wait_with(&FOR_TASKS, Prospect::EndOfTasks, true, have_ended)
}

/// As `join`, for a task that has no PHP code left to end, and so ignores a doom.
pub(crate) fn outlast(have_ended: impl FnMut() -> bool) -> Outcome {
    wait_with(&FOR_TASKS, Prospect::EndOfTasks, false, have_ended)
}

const FOR_TASKS: Wait = Wait {
    until: None,
    descriptors: &[],
    grant: None,
    admits: true,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Prospect {
    /// Time, or something outside this process.
    Outside,
    OtherTask,
    /// If those are stuck, it is their waits that fail.
    EndOfTasks,
    /// Every task waits for another, and this one has been chosen to give up.
    None,
}

fn wait_with(
    wait: &Wait,
    prospect: Prospect,
    heeds_doom: bool,
    mut is_over: impl FnMut() -> bool,
) -> Outcome {
    while !is_over() {
        let reprieve = grace::reprieve();
        // While output waits for the client, no other task of the request runs.
        if reprieve.is_none() && family::begin_to_end(heeds_doom, wait.grant.is_none()) {
            return Outcome::Interrupted;
        }
        if (wait.until).is_some_and(|until| until <= monotonic_nanos() || grace::is_hurried()) {
            return Outcome::TimedOut;
        }
        let deadline = reprieve.or_else(|| with_exchange(|exchange| exchange.deadline()).flatten());
        let alarm = wait.until.into_iter().chain(deadline).min();
        let hopeful = match prospect {
            _ if can_park() => park(wait, prospect, alarm),
            Prospect::Outside => {
                block(wait, alarm);
                true
            }
            _ => false,
        };
        if super::has_started() && grace::reprieve().is_none() && family::heed_news(heeds_doom) {
            return Outcome::Interrupted;
        }
        if !hopeful {
            return Outcome::Hopeless;
        }
    }
    Outcome::Done
}

/// Returns false if nothing can end the wait.
fn park(wait: &Wait, prospect: Prospect, alarm: Option<u64>) -> bool {
    let id = current();
    stalls::end_turn();
    if with(|scheduler| scheduler.begin_wait(id, wait, prospect, alarm)) {
        step_aside();
    }
    with(|scheduler| scheduler.end_wait(id, wait, prospect, alarm))
}

/// Returns once this task is awake, and free to run.
pub(super) fn step_aside() {
    let Some(driver) = Driver::new() else {
        return fiber::park();
    };
    while with(|scheduler| scheduler.current().asleep || scheduler.is_held_up(TaskId::OUTER)) {
        if driver.run_ready() {
            driver.poll_if_due();
        } else if !with(Scheduler::break_deadlock) {
            driver.sleep(Intake::Closed);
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
    /// Whether another task of this one's scope waits in the middle of its output.
    pub(super) fn is_held_up(&self, id: TaskId) -> bool {
        let frozen = self.frozen.get(&self.tasks.all[&id].scope);
        frozen.is_some_and(|&(writer, _)| writer != id)
    }

    /// With no task ready and no request to come. Returns whether there was a deadlock.
    fn break_deadlock(&mut self) -> bool {
        if self.outside_waits > 0 {
            return false;
        }
        let stuck = (self.tasks.all.iter())
            .filter(|(_, task)| task.asleep && task.prospect == Prospect::OtherTask)
            .map(|(&id, _)| id)
            .min();
        let task = stuck.and_then(|id| self.tasks.wake(id));
        task.map(|task| task.prospect = Prospect::None).is_some()
    }

    /// Returns false if there is no need to park.
    fn begin_wait(
        &mut self,
        id: TaskId,
        wait: &Wait,
        prospect: Prospect,
        alarm: Option<u64>,
    ) -> bool {
        self.outside_waits += usize::from(prospect == Prospect::Outside);
        self.exclusive_waits += usize::from(!wait.admits);
        self.reactor.timers.extend(alarm.map(|alarm| (alarm, id)));
        if let Some(starved) = wait.grant {
            self.starved.0.push(id);
            self.starved.1.push(starved);
            // The data to be sent may lie in an output buffer, which the scope's tasks share.
            let scope = self.current().scope;
            self.frozen.insert(scope, (id, Vec::new()));
        }
        let watched = wait.descriptors.iter().all(|&(fd, events)| {
            let events = EpollFlags::from_bits_truncate(events.into());
            self.reactor.watch(fd, id, events).is_ok()
        });
        let task = self.current();
        task.prospect = prospect;
        (task.asleep, task.refused_suspensions, task.woken_by) = (watched, 0, None);
        watched
    }

    /// Returns false if the task has been chosen to give up.
    fn end_wait(
        &mut self,
        id: TaskId,
        wait: &Wait,
        prospect: Prospect,
        alarm: Option<u64>,
    ) -> bool {
        self.outside_waits -= usize::from(prospect == Prospect::Outside);
        self.exclusive_waits -= usize::from(!wait.admits);
        if let Some(alarm) = alarm {
            self.reactor.timers.remove(&(alarm, id));
        }
        if wait.grant.is_some()
            && let Some(index) = self.starved.0.iter().position(|&task| task == id)
        {
            self.starved.0.swap_remove(index);
            self.starved.1.swap_remove(index);
            let scope = self.current().scope;
            let deferred = self.frozen.remove(&scope).map(|(_, deferred)| deferred);
            self.tasks.ready.extend(deferred.unwrap_or_default());
        }
        for &(fd, _) in wait.descriptors {
            self.reactor.unwatch(fd, id);
        }
        let task = self.current();
        task.asleep = false;
        task.prospect != Prospect::None
    }
}
