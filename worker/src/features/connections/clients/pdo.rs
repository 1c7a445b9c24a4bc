//! PDO and its statements, with any driver.

use php_sapi::Bailout;
use php_sapi::connection;
use php_sapi::extension::{Result, Value};
use php_sapi::wrap::{WrappedCall, Wrapping};

use super::{plain_method, short_name, with_access};
use crate::features::connections::link::{Link, PDO, class_of};
use crate::features::connections::refusal::{self, Cause, Refusal, SQLSTATE};
use crate::features::connections::table::{self, LastResult, PoolStatus};
use crate::features::connections::waiting::{Want, is_denied};
use crate::features::connections::{contained, guard};
use crate::scheduler::current;

pub(super) fn install(functions: &Wrapping) {
    for class in ["pdo::", "pdostatement::"] {
        for name in functions.names_starting_with(class) {
            let around: fn(&WrappedCall) -> Result<()> = match short_name(&name, class) {
                "__construct" | "connect" | "getavailabledrivers" | "getiterator" => continue,
                "exec" | "query" | "execute" => run_statement,
                "lastinsertid" => last_insert_id,
                "intransaction" => in_transaction,
                "rollback" => roll_back,
                "errorcode" => |call| report(call, |_| Value::string(SQLSTATE)),
                "errorinfo" => |call| report(call, |text| Ok(refusal::error_info(text)?.into())),
                _ => plain_method,
            };
            guard(functions, &name, around);
        }
    }
}

pub(crate) fn driver_method(call: &WrappedCall) -> std::result::Result<(), Bailout> {
    contained(|| plain_method(call))
}

fn link(call: &WrappedCall) -> Option<Link> {
    Link::of(call.this()?)
}

fn is_select(call: &WrappedCall) -> bool {
    let text = match call.this() {
        // SAFETY: the only part that PDO has is its statement.
        Some(this) if class_of(this).is_some_and(|class| class.is_part) => unsafe {
            connection::statement_text(this)
        },
        _ => call.text_argument(0),
    };
    let start = text.and_then(|text| text.trim_ascii_start().get(..6));
    start.is_some_and(|start| start.eq_ignore_ascii_case(b"select"))
}

fn run_statement(call: &WrappedCall) -> Result<()> {
    let may_insert = !is_select(call);
    with_access(call, call.this(), Want::default(), |access| {
        access.run(call.this(), || {
            if may_insert {
                table::with_claim(access.link, |claim| {
                    claim.activity.may_have_inserted = true;
                    (claim.members.get_mut(&current())).map(|member| member.last_result.take())
                });
            }
            Ok(call.proceed()?)
        })
    })
}

/// Another coroutine may have had a turn since this one's insert.
fn last_insert_id(call: &WrappedCall) -> Result<()> {
    let kept = link(call).and_then(|link| {
        let id = table::with_claim(link, |claim| {
            match &claim.members.get(&current())?.last_result {
                Some(LastResult::InsertId(id)) => Some(id.clone()),
                _ => None,
            }
        });
        link.database().zip(id.flatten())
    });
    let names_sequence = call.argument(0).is_some_and(|name| !name.is_null());
    match kept {
        Some((database, _)) if names_sequence && database.pdo_is_pgsql() => refusal::throw(
            PDO,
            "The sequence's value is not known: another coroutine has used the PDO connection \
             since this one's insert",
        ),
        Some((_, Some(id))) => call.set_result(id),
        Some((_, None)) => call.set_result(false),
        None => plain_method(call),
    }
}

/// The link, if the call would have to wait for it.
fn denied_link(call: &WrappedCall) -> Option<Link> {
    let is_returned =
        |link| table::with(|table| table.loans.get(&link) == Some(&PoolStatus::Returned));
    link(call).filter(|&link| is_denied(link) && !is_returned(link))
}

/// The open transaction is not the caller's, which must not wait to learn that.
fn in_transaction(call: &WrappedCall) -> Result<()> {
    match denied_link(call) {
        Some(_) => call.set_result(false),
        None => plain_method(call),
    }
}

/// It usually runs in a `catch` block, where a second exception would hide the first.
fn roll_back(call: &WrappedCall) -> Result<()> {
    let Some(link) = denied_link(call) else {
        return plain_method(call);
    };
    let cause = Cause::NotTheHolder;
    Refusal { link, cause }.explain()?;
    call.set_result(false)
}

fn report(call: &WrappedCall, describe: fn(&str) -> Result<Value>) -> Result<()> {
    match refusal::last(link(call)) {
        Some(message) => call.set_result(describe(&message)?),
        None => plain_method(call),
    }
}
