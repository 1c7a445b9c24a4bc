//! The `pg_*` functions.

use std::cell::{Cell, RefCell};

use php_sapi::connection::{self, Driver, ObjectId};
use php_sapi::extension::{Result, Value};
use php_sapi::wrap::{Call, Wrapping};

use super::{in_turn, plain, short_name, subject};
use crate::claims::link::{Link, PGSQL, class_of, number_for};
use crate::claims::turn::forget;
use crate::claims::waiting::{Want, is_denied, take_turn};
use crate::claims::{contained, guard, is_needed, refusal};
use crate::scheduler::{self, TaskId};

/// These may ask the server about a result. No other function of a result needs the connection.
const RESULT_LOOK_UPS: [&str; 3] = ["field_table", "field_type", "fieldtype"];

const FORCE_NEW: i64 = 2;

thread_local! {
    /// The connection that a function uses when given none, which PHP keeps alive.
    static DEFAULT: Cell<Option<ObjectId>> = const { Cell::new(None) };
    /// The requests in flight that have asked for that one. None, if it is the application's.
    static OPENERS: RefCell<Vec<TaskId>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn install(functions: &Wrapping) {
    for name in functions.names_starting_with("pg_") {
        match short_name(&name, "pg_") {
            "unescape_bytea" => {}
            "connect" => _ = functions.wrap(&name, &|call| contained(|| connect(call))),
            "pconnect" => _ = functions.wrap(&name, &|call| contained(|| pconnect(call))),
            "close" => _ = functions.wrap(&name, &|call| contained(|| close(call))),
            "last_error" | "errormessage" => guard(functions, &name, last_error),
            short => {
                let asks = RESULT_LOOK_UPS.contains(&short);
                guard(functions, &name, move |call| other(call, asks));
            }
        }
    }
}

pub(super) fn note_freed(object: ObjectId) {
    DEFAULT.set(DEFAULT.get().filter(|&default| default != object));
}

pub(super) fn forget_all() {
    DEFAULT.set(None);
}

/// The connection, result or large object that the call is about.
fn target(call: &Call) -> Option<Value> {
    // `pg_trace()` takes it last.
    let last = || call.argument(2).filter(|value| class_of(value).is_some());
    let given = subject(call, PGSQL).or_else(last);
    // SAFETY: it is cleared whenever PHP lets go of the object.
    (given.cloned()).or_else(|| DEFAULT.get().map(|default| unsafe { default.value() }))
}

fn other(call: &Call, asks: bool) -> Result<()> {
    let target = target(call);
    match target.as_ref().and_then(class_of).map(|class| class.name) {
        Some(r"pgsql\result") if !asks => Ok(call.proceed()?),
        // They may have outlived their connection, so the claim must not.
        Some(r"pgsql\result" | r"pgsql\lob") => plain(call, target.as_ref(), Want::CALL),
        _ => plain(call, target.as_ref(), Want::default()),
    }
}

fn last_error(call: &Call) -> Result<()> {
    match refusal::last(target(call).as_ref().and_then(Link::of)) {
        Some(message) => call.set_result(message),
        None => other(call, false),
    }
}

fn connect(call: &Call) -> Result<()> {
    call.proceed()?;
    let Some(new) = ObjectId::of(call.result()) else {
        return Ok(());
    };
    let (is_reused, request) = (DEFAULT.replace(Some(new)) == Some(new), scheduler::scope());
    OPENERS.with_borrow_mut(|openers| {
        if !is_reused {
            openers.clear();
        }
        let is_applications = request == TaskId::OUTER || is_reused && openers.is_empty();
        if !is_applications && !openers.contains(&request) {
            openers.push(request);
        }
    });
    Ok(())
}

/// Whether the running task is the last of the requests that have opened the default connection.
/// It counts as one of them no longer.
pub(in crate::claims) fn leave_default() -> bool {
    OPENERS.with_borrow_mut(|openers| {
        let place = openers
            .iter()
            .position(|&task| task == scheduler::current());
        place.map(|place| openers.swap_remove(place)).is_some() && openers.is_empty()
    })
}

/// PHP alone would keep it open, and hand its session and last error to the next `pg_connect()`.
pub(in crate::claims) fn close_default_if_dropped() -> Result<()> {
    // SAFETY: it is cleared whenever PHP lets go of the object.
    if DEFAULT.get().is_some_and(|id| unsafe { id.is_shared() }) {
        // The request's garbage may be all that holds it.
        Value::string("gc_collect_cycles")?.call(&[])?;
    }
    // SAFETY: it is cleared whenever PHP lets go of the object.
    let dropped = DEFAULT
        .get()
        .and_then(|id| unsafe { (!id.is_shared()).then(|| id.value()) });
    match dropped.filter(|link| !Link::of(link).is_some_and(is_denied)) {
        Some(link) => Value::string("pg_close")?.call(&[link]).map(drop),
        None => Ok(()),
    }
}

/// It resets the settings of a connection that it finds.
fn pconnect(call: &Call) -> Result<()> {
    let Some(text) = call
        .argument(0)
        .and_then(Value::as_bytes)
        .filter(|_| is_needed())
    else {
        return connect(call);
    };
    let flags = call.argument(1).and_then(Value::as_int).unwrap_or(0) & !FORCE_NEW;
    let key = [b"pgsql", text, format!("_{flags}").as_bytes()].concat();
    let existing = || connection::find_persistent(&key).map(|at| Link::Database(Driver::Pgsql, at));
    let find = || existing().or(Some(Link::Opening(number_for(&key))));
    // The first to come holds the name until the connection is listed.
    let want = Want {
        tenure: existing().map_or(Want::CALL, |_| Want::default()).tenure,
        ..Want::default()
    };
    match take_turn(find, want) {
        Ok(Some(turn)) => turn.run(None, || {
            let result = connect(call);
            if matches!(turn.link, Link::Database(..)) && existing() != Some(turn.link) {
                forget(turn.link);
            }
            result
        }),
        Ok(None) => connect(call),
        Err(refusal) => refusal.fail(PGSQL, call),
    }
}

fn close(call: &Call) -> Result<()> {
    let target = target(call);
    let closing = || {
        target
            .as_ref()
            .and_then(ObjectId::of)
            .inspect(|&id| note_freed(id));
        Ok(call.proceed()?)
    };
    if !is_needed() {
        return closing();
    }
    in_turn(call, target.as_ref(), Want::default(), |turn| {
        turn.run(target.as_ref(), || {
            let result = closing();
            match turn.link {
                Link::Database(_, address) if connection::is_persistent(address) => {}
                link => forget(link),
            }
            result
        })
    })
}
