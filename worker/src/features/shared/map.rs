//! `Map`.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};

use php_sapi::extension::{Call, Class, Declarations, IntoValue, Result, State, Tracer, Value};
use shm_proto::shared::encoding::Key;
use shm_proto::shared::{Entry, Kind, Stored};

use super::exceptions::TYPE;
use super::handle::{Handle, class, construct, entry, operand, positive};
use super::iterable::{ITERATOR, Steps};
use super::process::{change, heap};
use super::value::{decode_optional, decode_plain, encode};

static KEY_CURSOR: Class = Class::named(r"OxPHP\Shared\Map\KeyCursor");

/// A read keeps its buffer for the next one, up to this size.
const KEPT_BYTES: usize = 64 << 10;

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

#[inline]
fn encode_key(key: &Value) -> Result<Cow<'_, [u8]>> {
    (key.as_bytes().map(Key::String))
        .or_else(|| key.as_int().map(Key::Int))
        .map(Key::encode)
        .ok_or_else(|| TYPE.throw("A map's key must be an int or a string"))
}

/// Null stands for an absent key.
fn encode_optional(value: &Value) -> Result<Option<Stored>> {
    (!value.is_null()).then(|| encode(value)).transpose()
}

fn encode_pair<'a>(key: &'a Value, value: &Value) -> Result<(Cow<'a, [u8]>, Stored)> {
    let refuse = || TYPE.throw("A map cannot hold null, which means absent; use remove()");
    Ok((
        encode_key(key)?,
        encode_optional(value)?.ok_or_else(refuse)?,
    ))
}

#[inline(always)]
fn get(map: Entry, key: &Value) -> Result<Value> {
    let key = encode_key(key)?;
    // Decoding a value that has no objects runs no PHP code.
    let peeked = BUFFER.with_borrow_mut(|buffer| {
        if buffer.len() > KEPT_BYTES {
            *buffer = Vec::new();
        }
        let found = heap().peek(map, &key, buffer)?;
        Some(found.map_or(Ok(Value::null()), decode_plain))
    });
    peeked.unwrap_or_else(|| get_with_lock(map, &key))
}

#[inline(never)]
fn get_with_lock(map: Entry, key: &[u8]) -> Result<Value> {
    decode_optional(change(|change| change.map_get(map, key))?)
}

fn set(map: Entry, key: &Value, value: &Value) -> Result<()> {
    let (key, value) = encode_pair(key, value)?;
    change(|change| change.map_set(map, &key, &value))
}

fn remove(map: Entry, key: &Value) -> Result<bool> {
    let key = encode_key(key)?;
    change(|change| change.map_remove(map, &key))
}

/// Returns the previous value.
fn exchange(call: &Call, overwrites: bool) -> Result<Value> {
    let (map, (key, value)) = (operand(call)?, encode_pair(call.arg(0), call.arg(1))?);
    decode_optional(change(|change| {
        let previous = change.map_get(map, &key)?;
        if overwrites || previous.is_none() {
            change.map_set(map, &key, &value)?;
        }
        Ok(previous)
    })?)
}

fn pop(call: &Call) -> Result<Value> {
    let (map, key) = (operand(call)?, encode_key(call.arg(0))?);
    decode_optional(change(|change| {
        let previous = change.map_get(map, &key)?;
        change.map_remove(map, &key).map(|_| previous)
    })?)
}

fn compare_and_set(call: &Call) -> Result<bool> {
    let (map, key) = (operand(call)?, encode_key(call.arg(0))?);
    let (expected, new) = (encode_optional(call.arg(1))?, encode_optional(call.arg(2))?);
    change(|change| match &new {
        _ if !change.map_holds(map, &key, expected.as_ref()) => Ok(false),
        Some(new) => change.map_set(map, &key, new).map(|()| true),
        None => change.map_remove(map, &key).map(|_| true),
    })
}

/// Counts the steps of the first argument for which `apply` returns true.
fn for_many(call: &Call, apply: impl Fn(Entry, &Value, &Value) -> Result<bool>) -> Result<i64> {
    operand(call)?;
    let (mut steps, mut count) = (Steps::new(call.arg(0))?, 0);
    while let Some((key, value)) = steps.next()? {
        count += i64::from(apply(entry(call)?, &key, &value)?);
    }
    Ok(count)
}

fn for_each(call: &Call) -> Result<()> {
    let map = operand(call)?;
    for key in change(|change| Ok(change.map_keys(map)))? {
        let key = match Key::decode(&key) {
            Key::Int(int) => int.into_value(),
            Key::String(text) => text.into_value(),
        }?;
        let value = get(entry(call)?, &key)?;
        if !value.is_null() && call.arg::<&Value>(0).call(&[key, value])?.as_bool() == Some(false) {
            break;
        }
    }
    Ok(())
}

/// What `getMany()` returns.
struct KeyCursor {
    map: Value,
    keys: Value,
    /// `None` before the start, and during a step.
    steps: Cell<Option<Steps>>,
    has_begun: Cell<bool>,
    current: RefCell<Option<(Value, Value)>>,
}

impl State for KeyCursor {
    fn trace(&self, tracer: &mut Tracer) {
        tracer.visit(&self.keys);
    }
}

impl KeyCursor {
    fn rewind(&self) -> Result<()> {
        self.has_begun.set(true);
        self.steps.set(Some(Steps::new(&self.keys)?));
        self.advance()
    }

    fn advance(&self) -> Result<()> {
        drop(self.current.take());
        let Some(mut steps) = self.steps.take() else {
            return Ok(());
        };
        while let Some((_, key)) = steps.next()? {
            let value = get(Handle::entry_of(&self.map)?.expect("a map"), &key)?;
            if !value.is_null() {
                drop(self.current.replace(Some((key, value))));
                self.steps.set(Some(steps));
                break;
            }
        }
        Ok(())
    }

    /// Like a generator, it starts by itself.
    fn of(call: &Call) -> Result<&Self> {
        let cursor = call.state::<Self>()?;
        if !cursor.has_begun.get() {
            cursor.rewind()?;
        }
        Ok(cursor)
    }
}

fn declare_cursor(api: &Declarations) {
    let current = |call: &Call| KeyCursor::of(call).map(|it| it.current.borrow().clone());
    (api.class(&KEY_CURSOR)
        .is_final()
        .with_state()
        .implements(&ITERATOR))
    .method("current(): mixed", move |call| {
        Ok(current(call)?.map(|it| it.1))
    })
    .method(
        "key(): mixed",
        move |call| Ok(current(call)?.map(|it| it.0)),
    )
    .method("valid(): bool", move |call| Ok(current(call)?.is_some()))
    .method("next(): void", |call| KeyCursor::of(call)?.advance())
    .method("rewind(): void", |call| call.state::<KeyCursor>()?.rewind())
    .declare();
}

pub(super) fn declare(api: &Declarations) {
    declare_cursor(api);
    let keyed = |name, rest| format!("{name}(unchecked int|string $key{rest}");
    class(api, Kind::Map)
        .method("__construct(?int $maxEntries = null)", |call| {
            let limit = call
                .arg::<Option<&Value>>(0)
                .map(|it| positive(it, "maxEntries"));
            let limit = limit.transpose()?.unwrap_or(0);
            construct(call, |change| change.create_map(limit))
        })
        .method(&keyed("get", "): mixed"), |call| {
            get(operand(call)?, call.arg(0))
        })
        .method(&keyed("set", ", mixed $value): void"), |call| {
            set(operand(call)?, call.arg(0), call.arg(1))
        })
        .method(&keyed("setIfAbsent", ", mixed $value): mixed"), |call| {
            exchange(call, false)
        })
        .method(&keyed("swap", ", mixed $value): mixed"), |call| {
            exchange(call, true)
        })
        .method(&keyed("pop", "): mixed"), pop)
        .method(&keyed("remove", "): bool"), |call| {
            remove(operand(call)?, call.arg(0))
        })
        .method(
            &keyed("compareAndSet", ", mixed $expected, mixed $new): bool"),
            compare_and_set,
        )
        .method(r"getMany(iterable $keys): \Iterator", |call| {
            operand(call)?;
            KEY_CURSOR.instance(KeyCursor {
                map: call.this().clone(),
                keys: call.arg::<&Value>(0).clone(),
                steps: Cell::new(None),
                has_begun: Cell::new(false),
                current: RefCell::new(None),
            })
        })
        .method("setMany(iterable $entries): int", |call| {
            for_many(call, |map, key, value| set(map, key, value).map(|()| true))
        })
        .method("removeMany(iterable $keys): int", |call| {
            for_many(call, |map, _, key| remove(map, key))
        })
        .method("clear(): int", |call| {
            let map = operand(call)?;
            change(|change| Ok(change.map_clear(map) as i64))
        })
        .method("count(): int", |call| {
            operand(call).map(|map| heap().key_count(map) as i64)
        })
        .method("maxEntries(): ?int", |call| {
            entry(call).map(|map| Some(heap().limit(map) as i64).filter(|&limit| limit > 0))
        })
        .method("forEach(callable $fn): void", for_each)
        .declare();
}
