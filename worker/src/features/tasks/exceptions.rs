//! `OxPHP\Async`'s exceptions.

use php_sapi::extension::{Array, Call, Class, Declarations, Result, Stop, Value};

pub(super) use crate::features::shared::exceptions::ASYNC as ASYNC_EXCEPTION;

static TIMEOUT: Class = Class::named(r"OxPHP\Async\TimeoutException");
static AGGREGATE: Class = Class::named(r"OxPHP\Async\AggregateAsyncException");

fn make(class: &Class, message: &[u8], lists: Vec<(&str, Array)>) -> Result<Value> {
    let exception = class.instantiate()?;
    class.set_property(&exception, "message", message)?;
    for (name, list) in lists {
        class.set_property(&exception, name, list)?;
    }
    Ok(exception)
}

fn throw(exception: impl FnOnce() -> Result<Value>) -> Stop {
    exception().map_or_else(|stop| stop, |exception| exception.throw())
}

/// Promise ids, each with its task's message.
pub(super) type Failures = [(u64, Vec<u8>)];

fn list(ids: impl Iterator<Item = u64>) -> Result<Array> {
    Array::list(ids.map(|id| id as i64))
}

fn by_id(failures: &Failures) -> Result<Array> {
    let mut errors = Array::new();
    for (id, message) in failures {
        let error = make(&ASYNC_EXCEPTION, message, Vec::new())?;
        errors.set(super::awaits::key(*id), error)?;
    }
    Ok(errors)
}

pub(super) fn timed_out(seconds: f64, failures: &Failures, cancelled: &[u64]) -> Stop {
    throw(|| {
        let lists = vec![
            ("partialErrors", by_id(failures)?),
            ("cancelledPromiseIds", list(cancelled.iter().copied())?),
        ];
        let message = format!("Async await timed out after {seconds} seconds");
        make(&TIMEOUT, message.as_bytes(), lists)
    })
}

pub(super) fn all_failed(failures: &Failures) -> Stop {
    throw(|| {
        let map = by_id(failures)?;
        let errors = Array::list(map.iter().map(|(_, error)| error))?;
        let ids = list(failures.iter().map(|failure| failure.0))?;
        let lists = vec![("errors", errors), ("errorMap", map), ("promiseIds", ids)];
        let message = format!("All {} async tasks failed", failures.len());
        make(&AGGREGATE, message.as_bytes(), lists)
    })
}

pub(super) fn declare(api: &Declarations) {
    for (class, lists) in [
        (&TIMEOUT, &["partialErrors", "cancelledPromiseIds"][..]),
        (&AGGREGATE, &["errors", "errorMap", "promiseIds"]),
    ] {
        let draft = api.class(class).extends(&ASYNC_EXCEPTION);
        let with_getters = lists.iter().fold(draft, |draft, name| {
            let getter = format!("get{}{}(): array", name[..1].to_uppercase(), &name[1..]);
            draft.method(getter.leak(), move |call: &Call| {
                class.property(call.this(), name)
            })
        });
        with_getters.declare();
        (lists.iter()).for_each(|name| api.array_property(class, name));
    }
}
