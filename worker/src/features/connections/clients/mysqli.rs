//! mysqli, as objects and as functions.

use php_sapi::extension::{IntoValue, Result, Value};
use php_sapi::wrap::{Proceed, WrappedCall, Wrapping};

use super::{plain, relink, short_name, subject};
use crate::features::connections::guard;
use crate::features::connections::link::{Link, MYSQLI};
use crate::features::connections::refusal::{self, ERROR_NUMBER, SQLSTATE};
use crate::features::connections::waiting::{Want, acquire};

/// These tell of the connection's last statement.
const PROPERTIES: [&str; 9] = [
    "affected_rows",
    "errno",
    "error",
    "error_list",
    "field_count",
    "info",
    "insert_id",
    "sqlstate",
    "warning_count",
];

pub(super) fn install(functions: &Wrapping) {
    for prefix in ["mysqli::", "mysqli_stmt::", "mysqli_result::", "mysqli_"] {
        let is_handle = matches!(prefix, "mysqli::" | "mysqli_");
        for name in functions.names_starting_with(prefix) {
            let short = short_name(&name, prefix);
            match short_name(short, "stmt_") {
                "getiterator" => {}
                "poll" => guard(functions, &name, poll),
                // Their connection is the argument's.
                "__construct" if !is_handle => guard(functions, &name, |call| {
                    plain(call, call.argument(0), Want::default())
                }),
                "__construct" | "connect" | "real_connect" | "init" | "close"
                    if is_handle && !short.starts_with("stmt_") =>
                {
                    guard(functions, &name, |call| relink(call, subject(call, MYSQLI)));
                }
                field @ ("errno" | "error" | "sqlstate") => {
                    let field = field.to_owned();
                    guard(functions, &name, move |call| {
                        let link = subject(call, MYSQLI).and_then(Link::of);
                        match own_error(link, field.as_bytes())? {
                            Some(value) => call.set_result(value),
                            None => other(call),
                        }
                    });
                }
                _ => guard(functions, &name, other),
            }
        }
    }
}

fn other(call: &WrappedCall) -> Result<()> {
    plain(call, subject(call, MYSQLI), Want::default())
}

/// It waits on the sockets of several connections, none of which may close meanwhile.
fn poll(call: &WrappedCall) -> Result<()> {
    let lists = (0..2).filter_map(|index| call.argument(index)?.as_array().cloned());
    let mut accesses = Vec::new();
    for list in Vec::from_iter(lists) {
        for (_, handle) in list.iter() {
            match acquire(|| Link::of(handle), Want::default()) {
                Ok(Some(access)) => {
                    access.run(Some(handle), || Ok(()))?;
                    accesses.push(access);
                }
                Ok(None) => {}
                Err(refusal) => return refusal.fail(MYSQLI, call),
            }
        }
    }
    Ok(call.proceed()?)
}

/// After a refusal, these describe that and not the holder's last error.
fn own_error(link: Option<Link>, field: &[u8]) -> Result<Option<Value>> {
    match (field, refusal::last(link)) {
        (b"errno", Some(_)) => ERROR_NUMBER.into_value().map(Some),
        (b"error", Some(message)) => Value::string(message).map(Some),
        (b"sqlstate", Some(_)) => Value::string(SQLSTATE).map(Some),
        _ => Ok(None),
    }
}

pub(crate) fn read(object: &Value, name: &[u8], proceed: Proceed) -> Result<Option<Value>> {
    if !PROPERTIES.iter().any(|known| known.as_bytes() == name) {
        return proceed().map(|()| None);
    }
    if let Some(value) = own_error(Link::of(object), name)? {
        return Ok(Some(value));
    }
    match acquire(|| Link::of(object), Want::default()) {
        Ok(Some(access)) => access.run(Some(object), proceed)?,
        Ok(None) => proceed()?,
        Err(refusal) => refusal.raise(MYSQLI)?,
    }
    Ok(None)
}
