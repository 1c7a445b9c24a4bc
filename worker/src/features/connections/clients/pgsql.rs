//! The `pg_*` functions.

use php_sapi::connection::{self, Driver};
use php_sapi::extension::{Result, Value};
use php_sapi::wrap::{WrappedCall, Wrapping};

use super::{plain, short_name, subject, with_access};
use crate::features::connections::access::forget;
use crate::features::connections::link::{Link, PGSQL, class_of, number_for};
use crate::features::connections::waiting::{Want, acquire};
use crate::features::connections::{guard, refusal};

/// These may ask the server about a result. No other function of a result needs the connection.
const RESULT_LOOK_UPS: [&str; 3] = ["field_table", "field_type", "fieldtype"];

const FORCE_NEW: i64 = 2;

pub(super) fn install(functions: &Wrapping) {
    for name in functions.names_starting_with("pg_") {
        match short_name(&name, "pg_") {
            "connect" | "unescape_bytea" => {}
            "pconnect" => guard(functions, &name, pconnect),
            "close" => guard(functions, &name, close),
            "last_error" | "errormessage" => guard(functions, &name, last_error),
            short => {
                let asks = RESULT_LOOK_UPS.contains(&short);
                guard(functions, &name, move |call| other(call, asks));
            }
        }
    }
}

/// The connection, result or large object that the call is about.
fn target(call: &WrappedCall) -> Option<Value> {
    // `pg_trace()` takes it last.
    let last = || call.argument(2).filter(|value| class_of(value).is_some());
    let given = subject(call, PGSQL).or_else(last);
    given.cloned().or_else(connection::default_pgsql)
}

fn other(call: &WrappedCall, asks: bool) -> Result<()> {
    let target = target(call);
    match target.as_ref().and_then(class_of).map(|class| class.name) {
        Some(r"pgsql\result") if !asks => Ok(call.proceed()?),
        // They may have outlived their connection, so the claim must not.
        Some(r"pgsql\result" | r"pgsql\lob") => plain(call, target.as_ref(), Want::CALL),
        _ => plain(call, target.as_ref(), Want::default()),
    }
}

fn last_error(call: &WrappedCall) -> Result<()> {
    match refusal::last(target(call).as_ref().and_then(Link::of)) {
        Some(message) => call.set_result(message),
        None => other(call, false),
    }
}

/// It resets the settings of a connection that it finds.
fn pconnect(call: &WrappedCall) -> Result<()> {
    let Some(text) = call.text_argument(0) else {
        return Ok(call.proceed()?);
    };
    let flags = call.argument(1).and_then(Value::as_int).unwrap_or(0) & !FORCE_NEW;
    let key = [b"pgsql", text, format!("_{flags}").as_bytes()].concat();
    let existing = || connection::find_persistent(&key).map(|at| Link::Database(Driver::Pgsql, at));
    let find = || existing().or(Some(Link::Opening(number_for(&key))));
    // The first to come holds the name until the connection is listed.
    let want = Want {
        length: existing().map_or(Want::CALL, |_| Want::default()).length,
        ..Want::default()
    };
    match acquire(find, want) {
        Ok(Some(access)) => access.run(None, || {
            let result = call.proceed();
            if matches!(access.link, Link::Database(..)) && existing() != Some(access.link) {
                forget(access.link);
            }
            Ok(result?)
        }),
        Ok(None) => Ok(call.proceed()?),
        Err(refusal) => refusal.fail(PGSQL, call),
    }
}

fn close(call: &WrappedCall) -> Result<()> {
    let target = target(call);
    // With no argument it only gives up the default, which others may still be using.
    let closes = subject(call, PGSQL).is_some();
    with_access(call, target.as_ref(), Want::default(), |access| {
        access.run(target.as_ref(), || {
            let result = call.proceed();
            match access.link {
                Link::Database(_, address) if !closes || connection::is_persistent(address) => {}
                link => forget(link),
            }
            Ok(result?)
        })
    })
}
