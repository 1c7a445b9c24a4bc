//! `OxPHP\Coroutine\ConnectManager`: pins one connection of each pool to a coroutine's transaction.

use std::cell::RefCell;
use std::collections::BTreeMap;

use php_sapi::extension::{
    Call, Class, Declarations, LOGIC_EXCEPTION, RUNTIME_EXCEPTION, Result, State, Value, caught,
};
use shm_proto::notice::Level;

use super::{LoanState, Pool, loans};
use crate::channel::log_exception;
use crate::features::coroutines::context::{self, TRANSACTION_KEY};
use crate::scheduler::{FiberId, current};

static MANAGER: Class = Class::named(r"OxPHP\Coroutine\ConnectManager");

/// The state of the PHP object.
struct OwnerFiber(FiberId);

impl State for OwnerFiber {}

/// A pool that a transaction has used.
struct Pin {
    pool: Value,
    broken: bool,
}

struct ConnectManager {
    object: Value,
    /// In order of first use. `None` outside a transaction.
    pins: Option<Vec<Pin>>,
}

thread_local! {
    /// Apart from the stores, so that a script which empties its store keeps its transaction.
    static MANAGERS: RefCell<BTreeMap<FiberId, ConnectManager>> = const { RefCell::new(BTreeMap::new()) };
}

/// `None` unless that coroutine is in a transaction.
fn with_pins<T>(id: FiberId, action: impl FnOnce(&mut Vec<Pin>) -> T) -> Option<T> {
    MANAGERS.with_borrow_mut(|all| all.get_mut(&id)?.pins.as_mut().map(action))
}

/// `None` outside a transaction.
pub(super) fn pop(pool: Pool, timeout: f64) -> Option<Result<Value>> {
    with_pins(current(), |_| ())?;
    Some(loans::pinned(pool).map_or_else(|| pin(pool, timeout), Ok))
}

fn pin(pool: Pool, timeout: f64) -> Result<Value> {
    let pooled = pool.provide(timeout)?;
    let (pooled, refusal) = pool.handle(pooled, |connection| {
        Ok(caught(pool.apply("beginTransaction", connection))?.err())
    })?;
    if let Some(exception) = refusal {
        pool.discard(pooled)?;
        return Err(exception.throw());
    }
    let pinned = with_pins(current(), |pins| {
        pins.push(Pin {
            pool: pool.object.clone(),
            broken: false,
        });
    });
    let state = pinned.map_or(LoanState::Lent, |()| LoanState::Pinned);
    Ok(loans::lend(pool, pooled, state))
}

/// `put(null)`. Returns whether this coroutine has pinned a connection of the pool.
pub(super) fn mark_broken(pool: Pool) -> bool {
    let marked = with_pins(current(), |pins| {
        let pin = pins.iter_mut().find(|pin| pin.pool.is_same(pool.object));
        pin.map(|pin| pin.broken = true)
    });
    marked.flatten().is_some()
}

/// Returns the exception of a failure.
fn end_on(pin: &Pin, commit: bool) -> Result<Option<Value>> {
    let pool = Pool::of(&pin.pool);
    let Some(pooled) = loans::unpin(pool) else {
        return Ok(None);
    };
    let (pooled, failure) = pool.handle(pooled, |connection| {
        let attempt = |method| caught(pool.apply(method, connection)).map(|it| it.err());
        let failure = match commit {
            false => return attempt("rollBackTransaction"),
            true if !pin.broken => attempt("commitTransaction")?,
            true => {
                let message = "Cannot commit: the transaction's connection is broken";
                Some(RUNTIME_EXCEPTION.throw(message).catch()?)
            }
        };
        if failure.is_some() {
            attempt("rollBackTransaction")?;
        }
        Ok(failure)
    })?;
    match failure.is_some() || pin.broken {
        true => pool.discard(pooled).map(drop)?,
        false => pool.receive(pooled)?,
    }
    Ok(failure)
}

/// Ends it on every pool, whatever fails, and throws the first failure.
fn end(commit: bool) -> Result<()> {
    let pins = MANAGERS.with_borrow_mut(|all| all.get_mut(&current())?.pins.take());
    if commit && pins.is_none() {
        return Err(RUNTIME_EXCEPTION.throw("There is no transaction to commit"));
    }
    let mut first_failure = None;
    for pin in pins.unwrap_or_default() {
        let failure = end_on(&pin, commit && first_failure.is_none())?;
        first_failure = first_failure.or(failure);
    }
    first_failure.map_or(Ok(()), |exception| Err(exception.throw()))
}

pub(crate) fn has_manager(id: FiberId) -> bool {
    MANAGERS.with_borrow(|all| all.contains_key(&id))
}

/// Rolls back a transaction that `id` has left open. For any but the running coroutine, the end
/// of its loans does that.
pub(crate) fn end_manager(id: FiberId) {
    if id == current() && has_manager(id) {
        let what = "Cannot roll back the transaction of a coroutine that has ended:";
        let _ = end(false).or_else(|stop| log_exception(Level::Warn, what, stop));
    }
    drop(MANAGERS.with_borrow_mut(|all| all.remove(&id)));
}

pub(super) fn forget_values() {
    MANAGERS.take().into_values().for_each(std::mem::forget);
}

fn factory() -> Result<Value> {
    let id = current();
    let object = match MANAGERS.with_borrow(|all| Some(all.get(&id)?.object.clone())) {
        Some(object) => object,
        None => MANAGER.instance(OwnerFiber(id))?,
    };
    context::set_own(TRANSACTION_KEY, &object)?;
    enlist(&object, |_| ());
    Ok(object)
}

fn enlist<T>(object: &Value, action: impl FnOnce(&mut ConnectManager) -> T) -> T {
    MANAGERS.with_borrow_mut(|all| {
        action(all.entry(current()).or_insert_with(|| ConnectManager {
            object: object.clone(),
            pins: None,
        }))
    })
}

fn require_owner(call: &Call) -> Result<()> {
    match call.state::<OwnerFiber>()?.0 == current() {
        true => Ok(()),
        false => Err(LOGIC_EXCEPTION.throw(
            "This ConnectManager belongs to another coroutine; call ConnectManager::factory()",
        )),
    }
}

fn start(call: &Call) -> Result<()> {
    require_owner(call)?;
    if with_pins(current(), |_| ()).is_some() {
        return Err(RUNTIME_EXCEPTION.throw("A transaction has already begun"));
    }
    enlist(call.this(), |manager| manager.pins = Some(Vec::new()));
    Ok(())
}

pub(super) fn declare(api: &Declarations) {
    (api.class(&MANAGER).is_final().with_state())
        .method("static factory(): static", |_| factory())
        .method("startTransaction(): void", start)
        .method("start(): void", start)
        .method("commit(): void", |call| {
            require_owner(call).and_then(|()| end(true))
        })
        .method("rollBack(): void", |call| {
            require_owner(call).and_then(|()| end(false))
        })
        .method("inTransaction(): bool", |call| {
            Ok(with_pins(call.state::<OwnerFiber>()?.0, |_| ()).is_some())
        })
        .declare();
}
