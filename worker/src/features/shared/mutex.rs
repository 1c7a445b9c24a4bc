//! `Mutex`. The closure works on a copy, so only a commit changes the stored value.

use php_sapi::extension::{Call, Declarations, Result, Stop, Value, caught};
use shm_proto::monotonic_nanos;
use shm_proto::notice::{Level, Notice};
use shm_proto::shared::{Entry, Hold, Kind, Line, Loaded, LockDiagnostics, Owner};

use super::exceptions::{CONTENTION, CORRUPTED_MUTEX, DEADLOCK, OPERATION_TIMEOUT};
use super::handle::{class, construct, operand};
use super::lock::{HeldLock, would_deadlock};
use super::process::{change, heap, settings};
use super::value::{encode, try_decode};
use super::waiting::{WaitLimit, Waiter};
use crate::channel::{self, with_exchange};
use crate::scheduler;

enum Attempt {
    Locked(Hold, Loaded),
    Deadlock(Owner),
    Corrupted,
}

fn corrupted(mutex: Entry) -> Stop {
    CORRUPTED_MUTEX.throw(format!("The value of mutex #{} is damaged", mutex.id()))
}

fn look_for_deadlock(place: Hold) -> Result<()> {
    if let Some(deadlock) = change(|change| Ok(change.find_deadlock(place)))? {
        let text = format!("Shared mutexes are deadlocked: {:?}", deadlock.mutexes);
        with_exchange(|exchange| exchange.notify(&Notice::Deadlock(deadlock)))
            .unwrap_or_else(|| channel::log(Level::Warn, text));
    }
    Ok(())
}

fn lock(mutex: Entry, limit: WaitLimit) -> Result<(HeldLock, Loaded)> {
    let (id, fiber) = (mutex.id(), scheduler::current().0);
    let diagnostics = settings().lock_diagnostics;
    let period = (diagnostics != LockDiagnostics::Off)
        .then_some(settings().lock_poll_interval_ms * 1_000_000);
    let mut waiter = Waiter::new(mutex, Line::Takers, limit);
    let (mut next_scan, mut must_fail) = (None, false);
    loop {
        let attempt = waiter.attempt(|change| {
            if change.is_spoiled(mutex) {
                return Ok(Some(Attempt::Corrupted));
            }
            Ok(match change.claim(mutex, fiber)? {
                Ok(hold) => Some(Attempt::Locked(
                    hold,
                    change.value(mutex)?.unwrap_or_default(),
                )),
                // One that would not wait anyway has only met contention.
                Err(Owner::ThisProcess) if limit == WaitLimit::None => None,
                Err(owner) => would_deadlock(owner).then_some(Attempt::Deadlock(owner)),
            })
        })?;
        match attempt {
            Some(Attempt::Locked(hold, value)) => return Ok((HeldLock::new(hold), value)),
            Some(Attempt::Corrupted) => return Err(corrupted(mutex)),
            Some(Attempt::Deadlock(Owner::ThisTask)) => {
                return Err(DEADLOCK.throw(format!("Mutex #{id} is already held by this caller")));
            }
            Some(Attempt::Deadlock(_)) => {
                return Err(DEADLOCK.throw(format!(
                    "Mutex #{id} is held in this process, and this caller cannot be suspended"
                )));
            }
            None => {}
        }
        if let (Some(place), Some(period)) = (waiter.place(), period) {
            let now = monotonic_nanos();
            if now >= *next_scan.get_or_insert(now + period) {
                next_scan = Some(now + period);
                look_for_deadlock(place)?;
            }
            must_fail = diagnostics == LockDiagnostics::Strict && heap().is_deadlocked(place);
        }
        if (must_fail && limit == WaitLimit::Endless) || !waiter.sleep(period)? {
            return Err(match limit {
                _ if must_fail => DEADLOCK.throw(format!("Mutex #{id} is part of a wait cycle")),
                WaitLimit::None => CONTENTION.throw(format!("Mutex #{id} is held")),
                _ => OPERATION_TIMEOUT.throw(format!("Timed out waiting for mutex #{id}")),
            });
        }
    }
}

fn with_lock(call: &Call, limit: WaitLimit) -> Result<Value> {
    let mutex = operand(call)?;
    let (claim, stored) = lock(mutex, limit)?;
    let Some(mut value) = try_decode(&stored.bytes, stored.references)? else {
        claim.commit(|change| {
            change.spoil(mutex);
            Ok(())
        })?;
        return Err(corrupted(mutex));
    };
    // An `exit` or a fatal error leaves here, and keeps the old value.
    let result = caught(call.arg::<&Value>(0).call_with_reference(&mut value))?;
    // Thrown again first, it becomes the previous exception of a failure to store.
    let result = result.map_err(|exception| exception.throw());
    let new = encode(&value)?;
    claim.commit(|change| change.set_value(mutex, &new))?;
    result
}

pub(super) fn declare(api: &Declarations) {
    class(api, Kind::Mutex)
        .method("__construct(mixed $initial = null)", |call| {
            let value = encode(call.arg(0))?;
            construct(call, |change| change.create_mutex(&value))
        })
        .method("withLock(callable $fn): mixed", |call| {
            with_lock(call, WaitLimit::Endless)
        })
        .method("tryWithLock(callable $fn): mixed", |call| {
            with_lock(call, WaitLimit::None)
        })
        .method(
            "withLockTimeout(callable $fn, unchecked int $ms): mixed",
            |call| with_lock(call, WaitLimit::of(call.arg(1))?),
        )
        .declare();
}
