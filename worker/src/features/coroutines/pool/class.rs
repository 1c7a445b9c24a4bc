//! The methods of `ConnectionPool`.

use std::slice::from_ref;

use php_sapi::extension::{Array, Call, Class, Declarations, Result, VALUE_ERROR, Value};

use super::drivers::{self, Step};
use super::{LoanState, Places, Pool, PoolState, loans, transaction};
use crate::features::coroutines::channel;
use crate::features::coroutines::events::{self, Event};

static POOL: Class = Class::named(r"OxPHP\Coroutine\ConnectionPool");
static INTERFACE: Class = Class::named(r"OxPHP\Coroutine\ConnectionPoolInterface");

fn this(call: &Call) -> Result<Pool<'_>> {
    call.state::<PoolState>().map(|_| Pool::of(call.this()))
}

fn at_least(least: usize, name: &str, number: i64) -> Result<usize> {
    let accepted = usize::try_from(number).ok().filter(|&size| size >= least);
    accepted.ok_or_else(|| VALUE_ERROR.throw(format!("A pool's {name} must be at least {least}")))
}

fn construct(call: &Call) -> Result<()> {
    let total = at_least(1, "max_size", call.arg(0))?;
    let size = at_least(0, "default_fill", call.arg::<Option<i64>>(1).unwrap_or(0))?;
    call.construct(PoolState {
        places: Places::new(total),
        ..PoolState::default()
    })?;
    if size == 0 || !events::is_ahead(Event::WorkerStart) {
        return this(call)?.fill(size);
    }
    let object = call.this().clone();
    events::listen(Event::WorkerStart, move || match Pool::of(&object) {
        pool if pool.state.closed.get() => Ok(()),
        pool => pool.fill(size),
    });
    Ok(())
}

fn pop(call: &Call) -> Result<Value> {
    let (pool, timeout) = (this(call)?, call.arg(0));
    transaction::pop(pool, timeout)
        .unwrap_or_else(|| Ok(loans::lend(pool, pool.provide(timeout)?, LoanState::Lent)))
}

fn put(call: &Call) -> Result<()> {
    let pool = this(call)?;
    match call.arg::<Option<&Value>>(0) {
        Some(connection) => loans::put(pool, connection),
        None if transaction::mark_broken(pool) => Ok(()),
        None => loans::write_off(pool),
    }
}

fn stats(call: &Call) -> Result<Array> {
    let pool = this(call)?;
    let PoolState { places, lent, .. } = pool.state;
    let mut stats = channel::stats(places.waiting.len(), 0, pool.idle_count())?;
    stats.set("lent_num", lent.get() as i64)?;
    stats.set("max_size", places.total as i64)?;
    Ok(stats)
}

pub(super) fn declare(api: &Declarations) {
    let perform = |step| move |call: &Call| drivers::perform(step, call.arg(0));
    (api.class(&POOL).with_state())
        .constant("DEFAULT_SIZE", "10")
        .method(
            "__construct(int $max_size = self::DEFAULT_SIZE, ?int $default_fill = null)",
            construct,
        )
        .method("pop(float $timeout = -1.0): mixed", pop)
        .method("get(float $timeout = -1.0): mixed", |call| {
            call.this().call_method("pop", from_ref(call.arg(0)))
        })
        .method("put(mixed $connection): void", put)
        .method("fill(?int $size = null): void", |call| {
            let size = call.arg::<Option<i64>>(0).unwrap_or(i64::MAX);
            this(call)?.fill(at_least(0, "size to fill", size)?)
        })
        .method("length(): int", |call| Ok(this(call)?.idle_count() as i64))
        .method("isEmpty(): bool", |call| Ok(this(call)?.idle_count() == 0))
        .method("isFull(): bool", |call| {
            this(call).map(|pool| pool.idle_count() == pool.state.places.total)
        })
        .method("stats(): array", stats)
        .method("close(): bool", |call| this(call)?.close().map(|()| true))
        .method("getConfig(): mixed", |_| Ok(()))
        .extract_interface(&INTERFACE)
        .abstract_method("protected createConnection(): mixed")
        .abstract_method("protected closeConnection(mixed $connection): void")
        .abstract_method("protected connectionDetection(mixed $connection): bool")
        .method(
            "protected beginTransaction(mixed $connection): void",
            perform(Step::Begin),
        )
        .method(
            "protected commitTransaction(mixed $connection): void",
            perform(Step::Commit),
        )
        .method(
            "protected rollBackTransaction(mixed $connection): void",
            perform(Step::RollBack),
        )
        .declare();
}
