//! `Pool`. The heap has the budget; each resource stays in the process that made it.

mod callables;
mod lease;
mod local;

use php_sapi::extension::{Call, Class, Declarations, Result, State, Value, caught};
use shm_proto::monotonic_nanos;
use shm_proto::shared::{Acquisition, Entry, Eviction, Hold, Kind, Line, PoolStats};

use super::exceptions::{CLOSED, OPERATION_TIMEOUT, STALE_HANDLE, TYPE};
use super::handle::{class, construct, entry, operand, positive, refuse_cloning};
use super::process::{change, heap};
use super::waiting::{WaitLimit, Waiter};
use callables::Callables;
use lease::Lease;
pub(crate) use lease::note_fatal_error;
use local::LocalPool;
pub(crate) use local::{destroy_idle_resources, is_tending_due, tend};
pub(super) use local::{forget_values, obtain_callables, tend_soon};

static HANDLE: Class = Class::named(r"OxPHP\Shared\Pool\Handle");
static STATS: Class = Class::named(r"OxPHP\Shared\Pool\Stats");

/// This process's slots are no longer its own.
pub(super) fn disown() {
    lease::forget_all();
    local::forget_idle();
}

/// Before a snapshot, when PHP code can still run.
pub(super) fn pin() {
    destroy_idle_resources();
    lease::pin_all();
}

fn create(call: &Call) -> Result<()> {
    let max_size = positive(call.arg(2), "maxSize")?;
    let timeout = u64::try_from(call.arg::<i64>(3))
        .map_err(|_| TYPE.throw("$idleTimeoutMs must not be negative"))?;
    let callables = Callables::new(call.arg(0), call.arg(1))?;
    let portable = callables.to_portable()?;
    construct(call, |change| {
        let hold = change.create_pool(max_size, timeout.saturating_mul(1_000_000))?;
        if let Some((stored, _captures)) = &portable {
            change.set_value(hold.entry(), stored)?;
        }
        Ok(hold)
    })?;
    LocalPool::open(entry(call)?, callables);
    Ok(())
}

enum Grant {
    Idle,
    New(Hold),
    Closed,
}

/// `None` if the limit runs out.
fn acquire(call: &Call, limit: WaitLimit) -> Result<Option<Lease>> {
    let pool = operand(call)?;
    let local = LocalPool::require(pool)?;
    let mut waiter = Waiter::new(pool, Line::Takers, limit);
    let mut waiting_since = None;
    let grant = loop {
        if is_tending_due() {
            tend()?;
        }
        let grant = waiter.attempt(|change| match local.freshest_slot() {
            _ if change.is_stopping() => Ok(Some(Grant::Closed)),
            Some(slot) => {
                change.reuse_slot(slot);
                Ok(Some(Grant::Idle))
            }
            None => Ok((change.reserve_slot(pool, waiting_since.is_some())?).map(Grant::New)),
        })?;
        if grant.is_some() || waiter.place().is_none() {
            break grant;
        }
        waiting_since.get_or_insert_with(monotonic_nanos);
        waiter.sleep(None)?;
    };
    let waited = waiting_since.map_or(0, |since| monotonic_nanos() - since);
    let count = |result| heap().count_acquisition(pool, result, waited);
    let lease = match grant {
        Some(Grant::Idle) => local.lend_freshest(),
        Some(Grant::New(slot)) => Lease::new(slot, Value::null()).fill(&local.callables)?,
        Some(Grant::Closed) => {
            count(Acquisition::Closed);
            return Err(CLOSED.throw("The pool is closed, because the server is stopping"));
        }
        None => {
            count(match limit {
                WaitLimit::None => Acquisition::Saturated,
                _ => Acquisition::Timeout,
            });
            return Ok(None);
        }
    };
    count(Acquisition::Ok);
    Ok(Some(lease))
}

fn acquire_in_time(call: &Call, limit: WaitLimit) -> Result<Lease> {
    acquire(call, limit)?
        .ok_or_else(|| OPERATION_TIMEOUT.throw("Timed out waiting for a resource of the pool"))
}

fn with(call: &Call, limit: WaitLimit) -> Result<Value> {
    let lease = acquire_in_time(call, limit)?;
    let resource = lease.resource().unwrap_or_default();
    // After an `exit` or a fatal error, the resource is discarded.
    let result = caught(call.arg::<&Value>(0).call(&[resource]))?;
    lease.release()?;
    result.map_err(|exception| exception.throw())
}

fn stats(call: &Call) -> Result<PoolStats> {
    let pool = entry(call)?;
    change(|change| Ok(change.pool_stats(pool)))
}

struct Stats(PoolStats);

impl State for Stats {}

fn declare_parts(api: &Declarations) {
    let release = |call: &Call| call.this().state().map_or(Ok(()), Lease::release);
    refuse_cloning(api.class(&HANDLE).is_final().with_state())
        .method("get(): mixed", |call| {
            (call.this().state().and_then(Lease::resource))
                .ok_or_else(|| STALE_HANDLE.throw("The resource has been released"))
        })
        .method("release(): void", release)
        .method("__destruct()", release)
        .declare();
    let figure =
        |read: fn(PoolStats) -> u64| move |call: &Call| Ok(read(call.state::<Stats>()?.0) as i64);
    (api.class(&STATS).is_final().with_state())
        .method("inUse(): int", figure(|stats| stats.in_use))
        .method("idle(): int", figure(|stats| stats.idle))
        .method("waiting(): int", figure(|stats| stats.waiting))
        .method("size(): int", figure(PoolStats::size))
        .method("maxSize(): int", figure(|stats| stats.max_size))
        .method("utilization(): float", |call| {
            let Stats(stats) = call.state()?;
            Ok(stats.in_use as f64 / stats.max_size as f64)
        })
        .declare();
}

pub(super) fn declare(api: &Declarations) {
    declare_parts(api);
    class(api, Kind::Pool)
        .method(
            "__construct(callable $factory, ?callable $destroy = null, int $maxSize = 32, \
             int $idleTimeoutMs = 300000)",
            create,
        )
        .method(r"acquire(): Pool\Handle", |call| {
            HANDLE.instance(acquire_in_time(call, WaitLimit::Endless)?)
        })
        .method(r"tryAcquire(): ?Pool\Handle", |call| {
            (acquire(call, WaitLimit::None)?.map(|lease| HANDLE.instance(lease))).transpose()
        })
        .method(r"acquireTimeout(unchecked int $ms): Pool\Handle", |call| {
            HANDLE.instance(acquire_in_time(call, WaitLimit::of(call.arg(0))?)?)
        })
        .method("with(callable $body): mixed", |call| {
            with(call, WaitLimit::Endless)
        })
        .method(
            "withTimeout(callable $body, unchecked int $ms): mixed",
            |call| with(call, WaitLimit::of(call.arg(1))?),
        )
        .method("evict(): int", |call| {
            let local = LocalPool::find(operand(call)?);
            local.map_or(Ok(0), |local| local.evict(|_| Some(Eviction::Evict)))
        })
        .method(r"stats(): Pool\Stats", |call| {
            STATS.instance(Stats(stats(call)?))
        })
        .method("count(): int", |call| Ok(stats(call)?.size() as i64))
        .declare();
}

/// Whether this process can make resources for the pool.
pub(super) fn is_usable(pool: Entry) -> Result<bool> {
    Ok(LocalPool::find_or_fetch(pool)?.is_some())
}
