//! Repeats an attempt on the heap until it succeeds, and waits in the entry's queue in between.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd, RawFd};

use php_sapi::extension::{Result, Value};
use shm_proto::monotonic_nanos;
use shm_proto::shared::{self, Doorbell, Entry, Hold, Line, Transaction};

use super::exceptions::{SHARED, STALE_HANDLE};
use super::handle::positive;
use super::pool;
use super::process::{self, change, heap};
use crate::scheduler::{self, FiberId, Wait};
use crate::{channel, os};

/// A process that blocks may be queued behind one of its own fibers, and a command-line script has
/// no prototype to notice that a holder has died. Both try again this often.
const RETRY_NANOS: u64 = 50_000_000;

/// A limit tells the scheduler that something outside this process can end the wait.
const NEVER: u64 = i64::MAX as u64;

thread_local! {
    static BELL: RefCell<Option<Doorbell>> = const { RefCell::new(None) };
    /// The place of each fiber that is asleep.
    static SLEEPERS: RefCell<BTreeMap<FiberId, Hold>> = const { RefCell::new(BTreeMap::new()) };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WaitLimit {
    None,
    Until(u64),
    Endless,
}

impl WaitLimit {
    /// From a `$ms` argument.
    pub(super) fn of(millis: &Value) -> Result<Self> {
        Ok(Self::lasting(positive(millis, "ms")?))
    }

    pub(super) fn lasting(millis: u64) -> Self {
        let end = monotonic_nanos().saturating_add(millis.saturating_mul(1_000_000));
        Self::Until(end.min(NEVER))
    }

    pub(super) fn has_run_out(self) -> bool {
        match self {
            Self::None => true,
            Self::Until(end) => end <= monotonic_nanos(),
            Self::Endless => false,
        }
    }
}

/// Reports the fibers that another process, or this one, has flagged.
#[inline]
pub(crate) fn answer_bell(mut wake: impl FnMut(FiberId)) {
    if BELL.with_borrow(|bell| bell.as_ref().is_some_and(|bell| bell.answer(heap()))) {
        pool::tend_soon();
        SLEEPERS.with_borrow(|sleepers| {
            for (&fiber, _) in sleepers.iter().filter(|it| heap().is_flagged(*it.1)) {
                wake(fiber);
            }
        });
    }
}

/// A ring that comes before this is not lost, since its flags stay.
pub(super) fn open_bell() -> Result<RawFd> {
    if let Some(bell) = BELL.with_borrow(|bell| Some(bell.as_ref()?.as_fd().as_raw_fd())) {
        return Ok(bell);
    }
    let member = process::member()?;
    let opened = Doorbell::install(heap(), member).and_then(|bell| {
        // A fork shares its parent's epoll instance, and only ever blocks.
        if !os::is_forked_by_script() {
            scheduler::listen(bell.as_fd())?;
        }
        Ok(bell)
    });
    let bell = opened.map_err(|error| SHARED.throw(format!("Cannot wait: {error}")))?;
    let descriptor = bell.as_fd().as_raw_fd();
    BELL.set(Some(bell));
    Ok(descriptor)
}

pub(super) fn close_bell() {
    BELL.take();
}

pub(super) fn forget_all() {
    SLEEPERS.take();
}

/// One fiber's wait. Dropping it leaves the queue.
pub(super) struct Waiter {
    entry: Entry,
    queue: Line,
    limit: WaitLimit,
    place: Option<Hold>,
    epoch: u32,
}

impl Waiter {
    pub(super) fn new(entry: Entry, queue: Line, limit: WaitLimit) -> Self {
        Self {
            entry,
            queue,
            limit,
            place: None,
            epoch: process::epoch(),
        }
    }

    /// `None` unless it is in the queue.
    pub(super) fn place(&self) -> Option<Hold> {
        self.place.filter(|_| self.epoch == process::epoch())
    }

    /// If the attempt gives nothing and there is time left, it takes or keeps a place in the
    /// same transaction, so that no wake-up is lost. Otherwise it leaves the queue.
    pub(super) fn attempt<T>(
        &mut self,
        attempt: impl FnOnce(&mut Transaction) -> shared::Result<Option<T>>,
    ) -> Result<Option<T>> {
        if self.epoch != process::epoch() {
            return Err(STALE_HANDLE.throw("A wait cannot go on in a forked process"));
        }
        process::patrol_if_unsupervised()?;
        let (outcome, place) = change(|change| {
            let outcome = attempt(change)?;
            if outcome.is_none() && !self.limit.has_run_out() {
                let fiber = scheduler::current().0;
                let place = change.queue(self.entry, self.queue, fiber, self.place())?;
                return Ok((None, Some(place)));
            }
            self.place().into_iter().for_each(|it| change.release(it));
            Ok((outcome, None))
        })?;
        self.place = place;
        Ok(outcome)
    }

    /// Waits until another attempt is worth it, or at most that long. Returns false if the last
    /// attempt was the final one.
    pub(super) fn sleep(&self, most_nanos: Option<u64>) -> Result<bool> {
        let Some(place) = self.place() else {
            return Ok(false);
        };
        let bell = [(open_bell()?, libc::POLLIN)];
        let parks = scheduler::can_park();
        let retry = (!parks || channel::is_script()).then_some(RETRY_NANOS);
        let soon = (retry.into_iter().chain(most_nanos).min()).map(|it| monotonic_nanos() + it);
        let end = match self.limit {
            WaitLimit::Until(end) => end,
            _ => NEVER,
        };
        let wait = Wait {
            descriptors: if parks { &[] } else { &bell },
            ..Wait::admitting(Some(soon.map_or(end, |soon| soon.min(end))))
        };
        let fiber = scheduler::current();
        SLEEPERS.with_borrow_mut(|sleepers| sleepers.insert(fiber, place));
        let outcome = scheduler::wait_until(wait, || {
            if !parks {
                BELL.with_borrow(|bell| bell.iter().for_each(Doorbell::drain));
                answer_bell(scheduler::wake);
            }
            heap().is_flagged(place)
        });
        SLEEPERS.with_borrow_mut(|sleepers| sleepers.remove(&fiber));
        scheduler::require(outcome, "a shared object").map(|()| true)
    }

    /// `None` if the limit runs out first.
    pub(super) fn until<T>(
        mut self,
        mut attempt: impl FnMut(&mut Transaction) -> shared::Result<Option<T>>,
    ) -> Result<Option<T>> {
        loop {
            let outcome = self.attempt(&mut attempt)?;
            if outcome.is_some() || !self.sleep(None)? {
                return Ok(outcome);
            }
        }
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        self.place().into_iter().for_each(process::release);
    }
}
