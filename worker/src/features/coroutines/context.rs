//! `OxPHP\Coroutine\Context`: one store per coroutine, and singletons per tree.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use php_sapi::extension::{
    Array, Call, Class, Declarations, LOGIC_EXCEPTION, Result, VALUE_ERROR, Value,
};

use super::{named, tree};
use crate::scheduler::{self, FiberId, Wait, WaitQueue, current, lineage};

static CONTEXT: Class = Class::named(r"OxPHP\Coroutine\Context");
static ARRAY_OBJECT: Class = Class::named("ArrayObject");

/// It belongs to the coroutine that began the transaction, and is never copied or overwritten.
pub(crate) const TRANSACTION_KEY: &str = "$_db_transaction";

/// A singleton whose factory is running.
struct Singleton {
    builder: FiberId,
    over: Cell<bool>,
    waiting: WaitQueue,
}

/// By the tree and the key.
type Singletons = BTreeMap<(FiberId, Vec<u8>), Rc<Singleton>>;

thread_local! {
    /// Made on first use. That of the outer fiber is the stand-in.
    static STORES: RefCell<BTreeMap<FiberId, Value>> = const { RefCell::new(BTreeMap::new()) };
    static BUILDING: RefCell<Singletons> = const { RefCell::new(BTreeMap::new()) };
    static AWAITED: RefCell<BTreeMap<FiberId, Rc<Singleton>>> = const { RefCell::new(BTreeMap::new()) };
}

fn existing(id: FiberId) -> Option<Value> {
    STORES.with_borrow(|stores| stores.get(&id).cloned())
}

/// `None` for a coroutine that has ended, or never was.
pub(crate) fn store(id: FiberId) -> Result<Option<Value>> {
    if let Some(store) = existing(id) {
        return Ok(Some(store));
    }
    if id != FiberId::OUTER && !tree::is_alive(id) && lineage(id).is_none() {
        return Ok(None);
    }
    let store = CONTEXT.instantiate()?;
    STORES.with_borrow_mut(|stores| stores.insert(id, store.clone()));
    Ok(Some(store))
}

fn known_store(id: FiberId) -> Result<Value> {
    store(id)?.ok_or_else(|| VALUE_ERROR.throw(format!("There is no coroutine {}", id.0)))
}

/// Stores a value for the running coroutine.
pub(super) fn set_own(key: &str, value: &Value) -> Result<()> {
    set(&known_store(current())?, &Value::string(key)?, value)
}

pub(super) fn has_store(id: FiberId) -> bool {
    STORES.with_borrow(|stores| stores.contains_key(&id))
}

/// Runs destructors, which may use the store once more.
pub(super) fn release(id: FiberId) {
    while let Some(store) = STORES.with_borrow_mut(|stores| stores.remove(&id)) {
        drop(store);
    }
}

/// The engine's request has ended, and with it any value that was stored at the last moment.
pub(super) fn forget_values() {
    BUILDING.take();
    STORES.take().into_values().for_each(std::mem::forget);
}

fn lookup(store: Option<Value>, key: &Value) -> Result<Option<Value>> {
    let key = std::slice::from_ref(key);
    match store {
        Some(store) if store.call_method("offsetExists", key)?.as_bool() == Some(true) => {
            store.call_method("offsetGet", key).map(Some)
        }
        _ => Ok(None),
    }
}

fn set(store: &Value, key: &Value, value: &Value) -> Result<()> {
    (store.call_method("offsetSet", &[key.clone(), value.clone()])).map(drop)
}

fn remove(store: Option<Value>, key: &Value) -> Result<()> {
    let key = std::slice::from_ref(key);
    store.map_or(Ok(()), |store| {
        store.call_method("offsetUnset", key).map(drop)
    })
}

/// Without the transaction.
fn contents(store: &Value) -> Result<Array> {
    let mut contents = store
        .call_method("getArrayCopy", &[])?
        .into_array()
        .unwrap_or_default();
    contents.remove(TRANSACTION_KEY)?;
    Ok(contents)
}

fn copy(call: &Call) -> Result<()> {
    let source = contents(&known_store(named(call.arg(0)))?)?;
    let (keys, merge) = (call.arg::<&Array>(1), call.arg::<bool>(2));
    let target = known_store(current())?;
    if !merge {
        for (key, _) in contents(&target)?.iter() {
            remove(Some(target.clone()), &key)?;
        }
    }
    if keys.is_empty() {
        return (source.iter()).try_for_each(|(key, value)| set(&target, &key, value));
    }
    keys.iter().try_for_each(|(_, key)| {
        let number = key.as_int().map(|number| number.to_string());
        let name = number.as_ref().map(String::as_bytes).or(key.as_bytes());
        let value = name.and_then(|name| source.get(name));
        value.map_or(Ok(()), |value| set(&target, key, value))
    })
}

/// Whether `builder` is the running coroutine, or waits through a chain of factories for it.
fn depends_on_caller(builder: FiberId) -> bool {
    let next = |id: &FiberId| {
        let awaited = AWAITED.with_borrow(|all| all.get(id).cloned())?;
        (!awaited.over.get()).then_some(awaited.builder)
    };
    std::iter::successors(Some(builder), next).any(|id| id == current())
}

fn singleton(call: &Call) -> Result<Value> {
    let (key, root) = (call.arg::<&Value>(0), scheduler::root());
    let name = (root, call.arg::<&[u8]>(0).to_vec());
    let find_builder = || BUILDING.with_borrow(|building| building.get(&name).cloned());
    while let Some(building) = find_builder() {
        if depends_on_caller(building.builder) {
            let key = String::from_utf8_lossy(&name.1);
            let message = format!("The factory of the singleton \"{key}\" asks for that singleton");
            return Err(LOGIC_EXCEPTION.throw(message));
        }
        let wait = Wait::admitting(None);
        AWAITED.with_borrow_mut(|all| all.insert(current(), building.clone()));
        let outcome =
            (building.waiting).wait_turn(wait, || usize::MAX * usize::from(building.over.get()));
        AWAITED.with_borrow_mut(|all| all.remove(&current()));
        scheduler::require(outcome, "a singleton's factory")?;
    }
    if let Some(value) = lookup(existing(root), key)? {
        return Ok(value);
    }
    let building = Rc::new(Singleton {
        builder: current(),
        over: Cell::new(false),
        waiting: WaitQueue::default(),
    });
    BUILDING.with_borrow_mut(|all| all.insert(name.clone(), building.clone()));
    let built = (call.arg::<&Value>(1).call(&[]))
        .and_then(|value| set(&known_store(root)?, key, &value).map(|()| value));
    BUILDING.with_borrow_mut(|all| all.remove(&name));
    building.over.set(true);
    building.waiting.advance();
    built
}

pub(super) fn declare(api: &Declarations) {
    let stored = |call: &Call, id: usize| lookup(existing(named(call.arg(id))), call.arg(0));
    (api.class(&CONTEXT).extends(&ARRAY_OBJECT).is_final())
        .method(
            "static set(string $key, mixed $value, int $id = 0): void",
            |call| set(&known_store(named(call.arg(2)))?, call.arg(0), call.arg(1)),
        )
        .method(
            "static get(string $key, mixed $default = null, int $id = 0): mixed",
            move |call| Ok(stored(call, 2)?.unwrap_or_else(|| call.arg::<&Value>(1).clone())),
        )
        .method("static has(string $key, int $id = 0): bool", move |call| {
            Ok(stored(call, 1)?.is_some())
        })
        .method("static remove(string $key, int $id = 0): void", |call| {
            remove(existing(named(call.arg(1))), call.arg(0))
        })
        .method(
            "static copy(int $fromCoroutineId, array $keys = [], bool $merge = false): void",
            copy,
        )
        .method("static all(int $id = 0): ?Context", |call| {
            store(named(call.arg(0)))
        })
        .method(
            "static singleton(string $key, callable $factory): mixed",
            singleton,
        )
        .declare();
}
