//! `OxPHP\Coroutine`: the scheduler's fibers as scripts see them.

mod channel;
mod context;
pub(crate) mod events;
mod pool;
mod request;
mod script;
pub(crate) mod statics;
mod tree;

use php_sapi::extension::{Call, Class, Declarations, IntoValue, Result, Stop, Value};
use php_sapi::guard;

use crate::scheduler::{self, FiberId, after, lineage};
pub(crate) use request::{RequestTree, has_leftovers, release_leftovers};
pub(crate) use script::{end_script, forget_values, shut_down};
pub(crate) use tree::note_fatal_error;

static COROUTINE: Class = Class::named(r"OxPHP\Coroutine");

/// When a wait with this timeout gives up. Only a positive one is a limit.
pub(crate) fn limit(seconds: f64) -> Option<u64> {
    (seconds > 0.0 && seconds.is_finite()).then(|| after(seconds))
}

/// 0 names the running coroutine.
fn named(id: i64) -> FiberId {
    match id {
        0 => scheduler::current(),
        id => FiberId(id),
    }
}

fn create(call: &Call) -> Result<i64> {
    let (function, arguments) = (call.arg::<&Value>(0).to_closure()?, call.rest().to_vec());
    let body = move || {
        let outcome = function.call(&arguments).map(drop);
        if outcome == Err(Stop::Bailout) {
            // They may hold files and their locks.
            arguments
                .into_iter()
                .chain([function])
                .for_each(guard::discard);
        }
        outcome
    };
    tree::spawn(body).map(|id| id.0)
}

fn id_or_false(id: Option<FiberId>) -> Result<Value> {
    id.map_or(false.into_value(), |id| id.0.into_value())
}

fn top_id(call: &Call) -> Result<Value> {
    let id = named(call.arg::<Option<i64>>(0).unwrap_or(0));
    let ancestor = lineage(id)
        .map(|lineage| lineage.root)
        .filter(|&root| root != id);
    id_or_false(ancestor.or(call.arg::<bool>(1).then_some(id)))
}

pub(crate) fn declare(api: &Declarations) {
    context::declare(api);
    channel::declare(api);
    events::declare(api);
    pool::declare(api);
    api.function(r"OxPHP\go(callable $fn, mixed ...$args): int", create);
    let id = |_: &Call| Ok(scheduler::current().0);
    (api.class(&COROUTINE).is_final())
        .method("static create(callable $fn, mixed ...$args): int", create)
        .method("static sleep(float $seconds): bool", |call| {
            scheduler::sleep(call.arg(0));
            Ok(true)
        })
        .method("static id(): int", id)
        .method("static getCid(): int", id)
        .method("static isCoroutine(): bool", |_| {
            Ok(scheduler::current() != FiberId::OUTER)
        })
        .method("static getPcid(int $cid = 0): int|false", |call| {
            let id = Some(named(call.arg(0))).filter(|&id| id != FiberId::OUTER);
            id_or_false(id.and_then(lineage).map(|lineage| lineage.parent))
        })
        .method(
            r"static getContext(int $cid = 0): ?Coroutine\Context",
            |call| context::store(named(call.arg(0))),
        )
        .method(
            "static getTopId(?int $cid = null, bool $unableToFindReturnSelfId = true): int|false",
            top_id,
        )
        .declare();
}
