//! What the scheduler notes of a fiber while it is parked.

use nix::sys::epoll::EpollFlags;
use php_sapi::fiber;
use shm_proto::channel::Intake;

use super::{Driver, FiberId, Scheduler, Wait, current, stalls, with};

/// What can end a wait.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(super) enum WakeSource {
    /// Time, or something outside this process.
    #[default]
    Outside,
    OtherFiber,
    /// Other fibers ending. If those are stuck, their waits fail and this one goes on.
    EndOfFibers,
    /// The same, for a fiber that has no PHP code left to terminate.
    EndOfSurvivors,
    /// Every fiber waits for another, and this one has been chosen to give up.
    None,
}

/// One round of the running fiber's wait.
pub(super) struct Parking<'a> {
    pub(super) wait: &'a Wait<'a>,
    pub(super) source: WakeSource,
    pub(super) alarm: Option<u64>,
}

impl Parking<'_> {
    /// Returns false if nothing can end the wait.
    pub(super) fn park(&self) -> bool {
        let must_park = with(|scheduler| self.begin(scheduler));
        // Only now, since it may poll, and a fiber that is not yet asleep would miss its wake-up.
        stalls::end_turn();
        if must_park {
            step_aside();
        }
        with(|scheduler| self.end(scheduler))
    }

    /// Returns false if there is no need to park.
    fn begin(&self, scheduler: &mut Scheduler) -> bool {
        let (id, wait) = (current(), self.wait);
        scheduler.outside_waits += usize::from(self.source == WakeSource::Outside);
        scheduler.exclusive_waits += usize::from(!wait.admits);
        (scheduler.reactor.timers).extend(self.alarm.map(|alarm| (alarm, id)));
        if let Some(response) = wait.grant {
            scheduler.blocked.push((id, response));
            // The data to be sent may lie in an output buffer, which the scope's fibers share.
            let scope = scheduler.current().scope;
            scheduler.frozen.insert(scope, (id, Vec::new()));
        }
        let watched = wait.descriptors.iter().all(|&(fd, events)| {
            let events = EpollFlags::from_bits_truncate(events.into());
            scheduler.reactor.watch(fd, id, events).is_ok()
        });
        let fiber = scheduler.current();
        fiber.source = self.source;
        (fiber.asleep, fiber.refused_suspensions, fiber.woken_by) = (watched, 0, None);
        watched
    }

    /// Returns false if the fiber has been chosen to give up.
    fn end(&self, scheduler: &mut Scheduler) -> bool {
        let (id, wait) = (current(), self.wait);
        scheduler.outside_waits -= usize::from(self.source == WakeSource::Outside);
        scheduler.exclusive_waits -= usize::from(!wait.admits);
        if let Some(alarm) = self.alarm {
            scheduler.reactor.timers.remove(&(alarm, id));
        }
        if wait.grant.is_some() {
            scheduler.blocked.retain(|&(fiber, _)| fiber != id);
            let scope = scheduler.current().scope;
            if let Some((_, deferred)) = scheduler.frozen.remove(&scope) {
                scheduler.fibers.ready.extend(deferred);
            }
        }
        for &(fd, _) in wait.descriptors {
            scheduler.reactor.unwatch(fd, id);
        }
        let fiber = scheduler.current();
        fiber.asleep = false;
        fiber.source != WakeSource::None
    }
}

/// Returns once this fiber is awake, and free to run.
pub(super) fn step_aside() {
    let Some(driver) = Driver::new() else {
        return fiber::park();
    };
    while with(|scheduler| scheduler.current().asleep || scheduler.is_held_up(FiberId::OUTER)) {
        if driver.run_ready() {
            driver.poll_if_due();
        } else if !with(Scheduler::break_deadlock) {
            driver.sleep(Intake::Closed);
        }
    }
}

impl Scheduler {
    /// Whether another fiber of this one's scope waits in the middle of its output.
    pub(super) fn is_held_up(&self, id: FiberId) -> bool {
        let frozen = self.frozen.get(&self.fibers.all[&id].scope);
        frozen.is_some_and(|&(writer, _)| writer != id)
    }

    /// With no fiber ready and no request to come. Returns whether there was a deadlock.
    fn break_deadlock(&mut self) -> bool {
        if self.outside_waits > 0 {
            return false;
        }
        let stuck = (self.fibers.all.iter())
            .filter(|(_, fiber)| fiber.asleep && fiber.source == WakeSource::OtherFiber)
            .map(|(&id, _)| id)
            .min();
        let fiber = stuck.and_then(|id| self.fibers.wake(id));
        fiber.map(|fiber| fiber.source = WakeSource::None).is_some()
    }
}
