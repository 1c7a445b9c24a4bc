//! `Registry`: entries by name.

use php_sapi::extension::{Array, Call, Class, Declarations, Result, Value};
use shm_proto::shared::{Entry, Kind, Line, Lookup};

use super::exceptions::{DEADLOCK, SHARED, TYPE};
use super::handle::Handle;
use super::lock::{HeldLock, would_deadlock};
use super::pool;
use super::process::{self, change, heap};
use super::waiting::{WaitLimit, Waiter};
use crate::scheduler;

static REGISTRY: Class = Class::named(r"OxPHP\Shared\Registry");
static INVALID_ARGUMENT: Class = Class::named("InvalidArgumentException");

const WAIT_MILLIS: u64 = 30_000;

fn name(call: &Call) -> Result<&[u8]> {
    Some(call.arg::<&[u8]>(0))
        .filter(|name| !name.is_empty())
        .ok_or_else(|| INVALID_ARGUMENT.throw("A registry key must not be empty"))
}

fn about(name: &[u8], problem: &str) -> Vec<u8> {
    [b"Registry key \"", name, b"\": ", problem.as_bytes()].concat()
}

/// `None` wants any kind.
fn require(wanted: Option<Kind>, name: &[u8], object: &Value, role: &str) -> Result<Entry> {
    let entry = Handle::entry_of(object)?;
    (entry.filter(|&entry| wanted.is_none_or(|kind| kind == heap().kind(entry)))).ok_or_else(|| {
        let found = entry.map_or("another type", |entry| heap().kind(entry).name());
        let wanted = wanted.map_or("Shareable", Kind::name);
        TYPE.throw(about(
            name,
            &format!("expected {wanted}, but {role} {found}"),
        ))
    })
}

fn get_or_create(call: &Call, wanted: Option<Kind>) -> Result<Value> {
    let (name, fiber) = (name(call)?, scheduler::current().0);
    let limit = WaitLimit::lasting(WAIT_MILLIS);
    let found = Waiter::new(Entry::REGISTRY, Line::Takers, limit).until(|change| {
        Ok(match change.look_up(name, fiber)? {
            Lookup::BeingBound(owner) if !would_deadlock(owner) => None,
            found => Some(found),
        })
    })?;
    let problem = match found {
        Some(Lookup::Bound(hold)) => {
            let object = Handle::new(hold).into_object()?;
            let entry = require(wanted, name, &object, "it is bound to")?;
            if heap().kind(entry) == Kind::Pool && !pool::is_usable(entry)? {
                let donor = call.arg::<&Value>(1).call(&[])?;
                let donor = require(Some(Kind::Pool), name, &donor, "the factory returned")?;
                pool::obtain_callables(entry, donor);
            }
            return Ok(object);
        }
        Some(Lookup::Claimed(hold)) => {
            let claim = HeldLock::new(hold);
            let object = call.arg::<&Value>(1).call(&[])?;
            let entry = require(wanted, name, &object, "the factory returned")?;
            claim.commit(|change| change.bind(name, entry))?;
            return Ok(object);
        }
        Some(Lookup::BeingBound(_)) => "reentrant get-or-create from inside its own factory",
        None => "waited too long for another caller's factory; is there a cross-key cycle?",
    };
    Err(DEADLOCK.throw(about(name, problem)))
}

fn keys(_: &Call) -> Result<Array> {
    let mut names = change(|change| Ok(change.names()))?;
    names.sort_unstable();
    Array::list(names)
}

pub(super) fn declare(api: &Declarations) {
    let getters = (Kind::ALL.map(|kind| (kind.name().to_lowercase(), kind.name(), Some(kind))))
        .into_iter()
        .chain([("global".into(), "Shareable", None)]);
    let total = |read: fn(&shm_proto::shared::Heap) -> u64| {
        move |_: &Call| {
            process::patrol_if_unsupervised()?;
            change(|change| Ok(read(change) as i64))
        }
    };
    getters
        .fold(
            api.class(&REGISTRY).is_final(),
            |class, (method, type_, kind)| {
                let signature = format!("static {method}(string $key, callable $factory): {type_}");
                class.method(&signature, move |call| get_or_create(call, kind))
            },
        )
        .method("__construct()", |_| {
            Err::<(), _>(SHARED.throw("Registry has only static methods"))
        })
        .method("static remove(string $key): bool", |call| {
            let name = name(call)?;
            change(|change| change.unbind(name))
        })
        .method("static keys(): array", keys)
        .method("static count(): int", total(|heap| heap.entry_count()))
        .method(
            "static memoryUsage(): int",
            total(|heap| heap.accounted_bytes()),
        )
        .declare();
}
