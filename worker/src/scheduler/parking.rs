//! What the scheduler notes of a task while it is parked.

use nix::sys::epoll::EpollFlags;
use php_sapi::fiber;
use shm_proto::channel::Intake;

use super::{Driver, Scheduler, TaskId, Wait, current, stalls, with};

/// What can end a wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Prospect {
    /// Time, or something outside this process.
    Outside,
    OtherTask,
    /// If those are stuck, it is their waits that fail.
    EndOfTasks,
    /// The same, for a task that has no PHP code left for a doom to end.
    EndOfSurvivors,
    /// Every task waits for another, and this one has been chosen to give up.
    None,
}

impl Prospect {
    pub(super) fn heeds_doom(self) -> bool {
        self != Self::EndOfSurvivors
    }
}

/// One round of the running task's wait.
pub(super) struct Parking<'a> {
    pub(super) wait: &'a Wait<'a>,
    pub(super) prospect: Prospect,
    pub(super) alarm: Option<u64>,
}

impl Parking<'_> {
    /// Returns false if nothing can end the wait.
    pub(super) fn park(&self) -> bool {
        let must_park = with(|scheduler| self.begin(scheduler));
        // Only now, since it may poll, and a task that is not yet asleep would miss its wake-up.
        stalls::end_turn();
        if must_park {
            step_aside();
        }
        with(|scheduler| self.end(scheduler))
    }

    /// Returns false if there is no need to park.
    fn begin(&self, scheduler: &mut Scheduler) -> bool {
        let (id, wait) = (current(), self.wait);
        scheduler.outside_waits += usize::from(self.prospect == Prospect::Outside);
        scheduler.exclusive_waits += usize::from(!wait.admits);
        (scheduler.reactor.timers).extend(self.alarm.map(|alarm| (alarm, id)));
        if let Some(response) = wait.grant {
            scheduler.starved.push((id, response));
            // The data to be sent may lie in an output buffer, which the scope's tasks share.
            let scope = scheduler.current().scope;
            scheduler.frozen.insert(scope, (id, Vec::new()));
        }
        let watched = wait.descriptors.iter().all(|&(fd, events)| {
            let events = EpollFlags::from_bits_truncate(events.into());
            scheduler.reactor.watch(fd, id, events).is_ok()
        });
        let task = scheduler.current();
        task.prospect = self.prospect;
        (task.asleep, task.refused_suspensions, task.woken_by) = (watched, 0, None);
        watched
    }

    /// Returns false if the task has been chosen to give up.
    fn end(&self, scheduler: &mut Scheduler) -> bool {
        let (id, wait) = (current(), self.wait);
        scheduler.outside_waits -= usize::from(self.prospect == Prospect::Outside);
        scheduler.exclusive_waits -= usize::from(!wait.admits);
        if let Some(alarm) = self.alarm {
            scheduler.reactor.timers.remove(&(alarm, id));
        }
        if wait.grant.is_some() {
            scheduler.starved.retain(|&(task, _)| task != id);
            let scope = scheduler.current().scope;
            let deferred = scheduler
                .frozen
                .remove(&scope)
                .map(|(_, deferred)| deferred);
            scheduler.tasks.ready.extend(deferred.unwrap_or_default());
        }
        for &(fd, _) in wait.descriptors {
            scheduler.reactor.unwatch(fd, id);
        }
        let task = scheduler.current();
        task.asleep = false;
        task.prospect != Prospect::None
    }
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
}
