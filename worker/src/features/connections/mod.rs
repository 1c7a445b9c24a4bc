//! Lets tasks share a connection without ever reading each other's replies.
//!
//! A task *claims* a connection at its first call on it, until it ends. The tasks of one request
//! may all have a claim, and take turns: the *holder* is the one whose turn it is. Any other
//! request waits until all of them have ended.

mod clients;
mod ledger;
mod leftovers;
mod lifetime;
mod link;
mod refusal;
mod settle;
mod turn;
mod waiting;

use php_sapi::Bailout;
use php_sapi::extension::{Result, Value, contain};
use php_sapi::fiber;
use php_sapi::guard::{Ending, was_interrupted};
use php_sapi::wrap::{Call, Wrapping};

use crate::{config, scheduler};
use ledger::Loan;
use link::Link;
use settle::Departure;

pub(crate) fn install(functions: &Wrapping) {
    waiting::note_bound();
    lifetime::install(functions);
    clients::install(functions);
}

/// Until this holds, a guarded call goes straight to its client. A request that starts from a
/// snapshot is a task, but as alone as a classic script.
fn is_needed() -> bool {
    ledger::is_in_use()
        || scheduler::has_tasks() && (scheduler::has_several_tasks() || !config::is_snapshot())
}

/// Puts `guard` around a function or method, if there is one of that name.
fn guard(functions: &Wrapping, name: &str, guard: impl Fn(&Call) -> Result<()> + 'static) {
    let around = move |call: &Call| contained(|| guard(call));
    functions.wrap_when(name, is_needed, Box::leak(Box::new(around)));
}

/// An exception is with the engine already.
fn contained(body: impl FnOnce() -> Result<()>) -> std::result::Result<(), Bailout> {
    contain(|| _ = body())
}

/// Gives up the running task's claims, and undoes what it has left open. It may run again for
/// the same task. `ending` is the task's so far, and the result that of the clean-up.
pub(crate) fn end_task(ending: Ending) -> Ending {
    if !ledger::is_in_use() {
        return Ending::Returned;
    }
    let departure = match ending {
        _ if scheduler::was_doomed() => Departure::CutOff,
        Ending::BailedOut => Departure::CutOff,
        Ending::Exited if was_interrupted() => Departure::CutOff,
        Ending::Threw => Departure::Threw,
        Ending::Returned | Ending::Exited => Departure::Orderly,
    };
    let end = || settle::end_task(departure);
    match ending {
        Ending::BailedOut => fiber::without_switching(end),
        _ => end(),
    }
}

/// A pool hands this connection out, or uses it itself.
pub(crate) fn lend(connection: &Value) {
    if let Some(link) = Link::of_any(connection) {
        // Whoever opened or checked it has no further use for it.
        settle::release_all(link);
        set_loan(link, Loan::Lent);
    }
}

/// Releases any claim. Until the next `lend`, using the connection throws.
pub(crate) fn take_back(connection: &Value) {
    if let Some(link) = Link::of_any(connection) {
        settle::release_all(link);
        set_loan(link, Loan::Returned);
    }
}

/// Whether its driver knows that it has no transaction and no unread reply.
pub(crate) fn is_idle(connection: &Value) -> bool {
    let database = Link::of(connection).and_then(Link::database);
    database.is_some_and(|database| database.state() == php_sapi::connection::State::Idle)
}

/// Nothing reports the end of a stream, so none is recorded.
fn set_loan(link: Link, loan: Loan) {
    if !matches!(link, Link::Stream(_)) {
        ledger::with(|ledger| ledger.loans.insert(link, loan));
    }
}

/// The engine's request has ended, and with it every object.
pub(crate) fn forget_all() {
    ledger::clear();
    leftovers::forget_all();
    clients::forget_all();
}
