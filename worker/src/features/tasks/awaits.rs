//! The four ways to wait for tasks.

use php_sapi::extension::{Array, Call, Declarations, Key, Result, Stop, TYPE_ERROR, Value};
use rustc_hash::FxHashSet;

use super::exceptions::{self, ASYNC_EXCEPTION};
use super::promises::{self, PromiseState, state};
use super::socket::{self, TaskSocket};
use crate::features::shared::transit;
use crate::scheduler::{self, Outcome};

/// A longer timeout means no limit.
const MAX_TIMEOUT_SECONDS: f64 = 1e9;

pub(super) fn key(id: u64) -> Key<'static> {
    Key::Index(id as i64)
}

fn unknown(id: u64) -> Stop {
    ASYNC_EXCEPTION.throw(format!(
        "Cannot await: unknown or already-awaited promise id {}",
        id as i64
    ))
}

/// One call of an await.
struct Await {
    socket: &'static TaskSocket,
    /// Each once, in input order.
    ids: Vec<u64>,
    timeout: f64,
}

impl Await {
    fn new(call: &Call) -> Result<Self> {
        let (socket, input) = (socket::require()?, call.arg::<&Value>(0));
        let inputs = match input.as_array() {
            Some(list) => list.iter().map(|(_, id)| id).collect(),
            None => vec![input],
        };
        let (mut ids, mut seen) = (Vec::new(), FxHashSet::default());
        for id in inputs {
            let id =
                (id.as_int()).ok_or_else(|| TYPE_ERROR.throw("A promise id must be an int"))?;
            if state(id as u64) == PromiseState::Unknown {
                return Err(unknown(id as u64));
            }
            ids.extend(seen.insert(id).then_some(id as u64));
        }
        let timeout = call.arg(1);
        Ok(Self {
            socket,
            ids,
            timeout,
        })
    }

    fn of_several(call: &Call) -> Result<Self> {
        Some(Self::new(call)?)
            .filter(|all| !all.ids.is_empty())
            .ok_or_else(|| ASYNC_EXCEPTION.throw("At least one promise id is needed"))
    }

    /// Returns false at the timeout. If the waiter itself must end, so must all its tasks.
    fn wait(&self, ids: &[u64], is_over: impl Fn() -> bool) -> Result<bool> {
        let until = (self.timeout > 0.0 && self.timeout <= MAX_TIMEOUT_SECONDS)
            .then(|| scheduler::after(self.timeout));
        // Another coroutine may spend one meanwhile.
        let spent = || ids.iter().find(|&&id| state(id) == PromiseState::Unknown);
        let outcome = promises::wait(self.socket, ids, until, || is_over() || spent().is_some());
        scheduler::require(outcome, "an async task").inspect_err(|_| self.cancel())?;
        spent().map_or(Ok(outcome == Outcome::Done), |&id| Err(unknown(id)))
    }

    fn cancel(&self) {
        promises::cancel(self.socket, &self.ids);
    }

    fn time_out(&self) -> Stop {
        self.cancel();
        exceptions::timed_out(self.timeout, &[], &[])
    }

    /// Spends a settled promise.
    fn value(&self, id: u64) -> Result<Value> {
        match promises::take(self.socket, id).ok_or_else(|| unknown(id))? {
            Ok(result) => transit::unpack(&result),
            Err(message) => Err(ASYNC_EXCEPTION.throw(message)),
        }
    }

    fn in_turn(&self, id: u64) -> Result<Value> {
        match self.wait(&[id], || state(id) != PromiseState::Pending)? {
            true => self.value(id),
            false => Err(self.time_out()),
        }
    }

    fn first_settled(&self, counts: impl Fn(bool) -> bool) -> Option<u64> {
        let arrivals = self.ids.iter().filter_map(|&id| match state(id) {
            PromiseState::Settled { arrival, failed } if counts(failed) => Some((arrival, id)),
            _ => None,
        });
        arrivals.min().map(|(_, id)| id)
    }

    fn winner(&self, id: u64) -> Result<Array> {
        let mut winner = Array::new();
        winner.set("id", id as i64)?;
        winner.set("value", self.value(id)?)?;
        Ok(winner)
    }

    fn pending(&self) -> impl Iterator<Item = u64> {
        (self.ids.iter().copied()).filter(|&id| state(id) == PromiseState::Pending)
    }

    /// Spends those that have failed.
    fn take_failures(&self) -> Vec<(u64, Vec<u8>)> {
        (self.ids.iter().copied())
            .filter(|&id| matches!(state(id), PromiseState::Settled { failed: true, .. }))
            .filter_map(|id| Some((id, promises::take(self.socket, id)?.err()?)))
            .collect()
    }
}

fn one(call: &Call) -> Result<Value> {
    let only = Await::new(call)?;
    only.in_turn(only.ids[0])
}

fn all(call: &Call) -> Result<Array> {
    let (all, mut results) = (Await::new(call)?, Array::new());
    for &id in &all.ids {
        results.set(key(id), all.in_turn(id).inspect_err(|_| all.cancel())?)?;
    }
    Ok(results)
}

fn race(call: &Call) -> Result<Array> {
    let race = Await::of_several(call)?;
    let first = || race.first_settled(|_| true);
    race.wait(&race.ids, || first().is_some())?;
    first().map_or_else(|| Err(race.time_out()), |id| race.winner(id))
}

fn any(call: &Call) -> Result<Array> {
    let any = Await::of_several(call)?;
    let first = || any.first_settled(|failed| !failed);
    any.wait(&any.ids, || {
        first().is_some() || any.pending().next().is_none()
    })?;
    let (failures, pending) = (any.take_failures(), Vec::from_iter(any.pending()));
    match first() {
        Some(id) => any.winner(id),
        None if pending.is_empty() => Err(exceptions::all_failed(&failures)),
        None => {
            any.cancel();
            Err(exceptions::timed_out(any.timeout, &failures, &pending))
        }
    }
}

pub(super) fn declare(api: &Declarations) {
    api.function(
        "oxphp_async_await(int $promise_id, float $timeout = 0.0): mixed",
        one,
    );
    api.function(
        "oxphp_async_await_all(array $promise_ids, float $timeout = 0.0): array",
        all,
    );
    api.function(
        "oxphp_async_await_race(array $promise_ids, float $timeout = 0.0): array",
        race,
    );
    api.function(
        "oxphp_async_await_any(array $promise_ids, float $timeout = 0.0): array",
        any,
    );
}
