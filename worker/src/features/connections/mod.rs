//! Lets fibers share a connection without ever reading each other's replies.
//!
//! A fiber *claims* a connection at its first call on it, until it ends. The fibers of one request
//! may all have a claim, and take turns: the *holder* is the one whose turn it is. Any other
//! request waits until all of them have ended.

mod access;
mod clients;
mod leftovers;
mod lifetime;
mod link;
mod refusal;
mod settle;
mod table;
mod waiting;

use php_sapi::Bailout;
use php_sapi::extension::{Result, Value, contain};
use php_sapi::fiber;
use php_sapi::guard::{Ending, was_interrupted};
use php_sapi::wrap::{WrappedCall, Wrapping};

use crate::{config, scheduler};
use link::Link;
use settle::HolderExit;
use table::PoolStatus;

pub(crate) fn install(functions: &Wrapping) {
    waiting::note_bound();
    lifetime::install(functions);
    clients::install(functions);
}

/// Until this holds, a guarded call goes straight to its client. A request that starts from a
/// snapshot is a fiber, but as alone as a classic script.
fn is_needed() -> bool {
    table::is_in_use()
        || scheduler::has_fibers() && (scheduler::has_several_fibers() || !config::is_snapshot())
}

/// Puts `guard` around a function or method, if there is one of that name.
fn guard(functions: &Wrapping, name: &str, guard: impl Fn(&WrappedCall) -> Result<()> + 'static) {
    let around = move |call: &WrappedCall| contained(|| guard(call));
    functions.wrap_when(name, is_needed, around);
}

/// An exception is with the engine already.
fn contained(body: impl FnOnce() -> Result<()>) -> std::result::Result<(), Bailout> {
    contain(|| _ = body())
}

/// Gives up the running fiber's claims, and undoes what it has left open. It may run again for
/// the same fiber. `ending` is the fiber's so far, and the result that of the clean-up.
pub(crate) fn end_fiber(ending: Ending) -> Ending {
    if !table::is_in_use() {
        return Ending::Returned;
    }
    let exit = match ending {
        _ if scheduler::was_terminated() => HolderExit::CutOff,
        Ending::BailedOut => HolderExit::CutOff,
        Ending::Exited if was_interrupted() => HolderExit::CutOff,
        Ending::Threw => HolderExit::Threw,
        Ending::Returned | Ending::Exited => HolderExit::Orderly,
    };
    let end = || settle::end_fiber(exit);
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
        set_loan(link, PoolStatus::Lent);
    }
}

/// Releases any claim. Until the next `lend`, using the connection throws.
pub(crate) fn take_back(connection: &Value) {
    if let Some(link) = Link::of_any(connection) {
        settle::release_all(link);
        set_loan(link, PoolStatus::Returned);
    }
}

/// Whether its driver knows that it has no transaction and no unread reply.
pub(crate) fn is_idle(connection: &Value) -> bool {
    let database = Link::of(connection).and_then(Link::database);
    database.is_some_and(|database| database.state() == php_sapi::connection::LinkState::Idle)
}

/// Nothing reports the end of a stream, so none is recorded.
fn set_loan(link: Link, loan: PoolStatus) {
    if !matches!(link, Link::Stream(_)) {
        table::with(|table| table.loans.insert(link, loan));
    }
}

/// The engine's request has ended, and with it every object.
pub(crate) fn forget_all() {
    table::clear();
    leftovers::forget_all();
    clients::forget_all();
}
