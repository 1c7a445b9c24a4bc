//! cURL handles. A call claims them for its own length, and an easy handle in a multi handle
//! belongs to the request that added it.

use std::cell::RefCell;

use php_sapi::connection::ObjectId;
use php_sapi::extension::{Result, Value};
use php_sapi::wrap::{WrappedCall, Wrapping};
use rustc_hash::FxHashMap;

use super::subject;
use crate::features::connections::access::Access;
use crate::features::connections::link::{Client, Link};
use crate::features::connections::waiting::{Want, acquire, is_denied};
use crate::features::connections::{guard, settle, table};
use crate::scheduler::{self, FiberId, current};

const CURLOPT_VERBOSE: i64 = 41;
const CURLOPT_PRIVATE: i64 = 10103;

/// How long `curl_multi_exec()` steps aside for the holder, since a loop around it may never wait.
const BUSY_PAUSE: f64 = 0.001;

const INTRUSION: Want = Want {
    intrudes: true,
    ..Want::CALL
};

thread_local! {
    /// The multi handle that each easy handle is in.
    static ATTACHED: RefCell<FxHashMap<ObjectId, ObjectId>> = RefCell::default();
    /// The fiber in `curl_multi_select()` on each multi handle.
    static SELECTING: RefCell<FxHashMap<ObjectId, FiberId>> = RefCell::default();
}

pub(super) fn install(functions: &Wrapping) {
    let plain = [
        "curl_exec",
        "curl_setopt_array",
        "curl_reset",
        "curl_upkeep",
        "curl_multi_setopt",
    ];
    for name in plain {
        guard(functions, name, |call| run(call, Want::CALL));
    }
    guard(functions, "curl_pause", |call| run(call, INTRUSION));
    guard(functions, "curl_setopt", |call| {
        match call.argument(1).and_then(Value::as_int) {
            Some(CURLOPT_VERBOSE | CURLOPT_PRIVATE) => run(call, INTRUSION),
            _ => run(call, Want::CALL),
        }
    });
    guard(functions, "curl_multi_exec", multi_exec);
    guard(functions, "curl_multi_select", multi_select);
    guard(functions, "curl_multi_add_handle", add_handle);
    guard(functions, "curl_multi_remove_handle", remove_handle);
    guard(functions, "curl_multi_close", |call| {
        let _access = claim(handle(call, 0), Want::CALL)?;
        call.proceed()?;
        handle(call, 0).inspect(|&multi| note_freed(multi));
        Ok(())
    });
}

pub(super) fn note_freed(handle: ObjectId) {
    let detached: Vec<_> = ATTACHED.with_borrow_mut(|attached| {
        let concerns = |easy: &ObjectId, multi: &mut ObjectId| [*easy, *multi].contains(&handle);
        attached.extract_if(concerns).collect()
    });
    for (easy, _) in detached.into_iter().filter(|&(easy, _)| easy != handle) {
        settle::release_all(link(easy));
    }
}

pub(super) fn forget_all() {
    ATTACHED.with_borrow_mut(FxHashMap::clear);
}

fn link(handle: ObjectId) -> Link {
    Link::Object(handle.address())
}

fn handle(call: &WrappedCall, index: usize) -> Option<ObjectId> {
    subject(call, Client::Curl)?;
    call.argument(index)
        .filter(|value| value.watch_tag().is_some())
        .and_then(ObjectId::of)
}

/// A select would keep the handle for its whole timeout, so it is made to return.
fn claim(handle: Option<ObjectId>, want: Want) -> Result<Option<Access>> {
    let selecting = |multi| SELECTING.with_borrow(|all| all.get(&multi).copied());
    let find = || {
        if let Some(fiber) = handle.and_then(selecting).filter(|&it| it != current()) {
            scheduler::hurry(fiber, true);
        }
        handle.map(link)
    };
    acquire(find, want).or_else(|refusal| refusal.raise(Client::Curl).map(|()| None))
}

/// Whether the running fiber is inside a call on the multi handle that this one is in.
fn is_in_callback(easy: ObjectId) -> bool {
    let multi = ATTACHED.with_borrow(|attached| attached.get(&easy).copied());
    let drives = |claim: &mut table::Claim| claim.calls > 0 && claim.holder == Some(current());
    multi.and_then(|multi| table::with_claim(link(multi), drives)) == Some(true)
}

fn run(call: &WrappedCall, want: Want) -> Result<()> {
    let _access = claim(handle(call, 0).filter(|&easy| !is_in_callback(easy)), want)?;
    Ok(call.proceed()?)
}

fn multi_exec(call: &WrappedCall) -> Result<()> {
    let is_busy = |&multi: &ObjectId| is_denied(link(multi));
    let Some(multi) = handle(call, 0).filter(is_busy) else {
        return run(call, Want::CALL);
    };
    if scheduler::can_park() {
        scheduler::sleep(BUSY_PAUSE);
    }
    let count = ATTACHED.with_borrow(|all| all.values().filter(|&&other| other == multi).count());
    call.assign_to_argument(1, count as i64)?;
    call.set_result(0)
}

fn multi_select(call: &WrappedCall) -> Result<()> {
    let Some(multi) = handle(call, 0) else {
        return Ok(call.proceed()?);
    };
    let _access = acquire(|| Some(link(multi)), Want::CALL)
        .or_else(|refusal| refusal.raise(Client::Curl).map(|()| None))?;
    let outer = SELECTING.with_borrow_mut(|all| all.insert(multi, current()));
    // Those that wait already look again, and find the select.
    let waiters = table::with_claim(link(multi), |claim| claim.waiters.clone());
    (waiters.into_iter().flatten()).for_each(|waiter| scheduler::wake(waiter.fiber));
    let result = call.proceed();
    if outer.is_none() {
        SELECTING.with_borrow_mut(|all| all.remove(&multi));
    }
    scheduler::hurry(current(), false);
    Ok(result?)
}

fn add_handle(call: &WrappedCall) -> Result<()> {
    let (multi, easy) = (handle(call, 0), handle(call, 1));
    let _accesses = (claim(easy, Want::CALL)?, claim(multi, Want::CALL)?);
    call.proceed()?;
    if let (Some(multi), Some(easy), Some(0)) = (multi, easy, call.result().as_int()) {
        ATTACHED.with_borrow_mut(|attached| attached.insert(easy, multi));
        claim(Some(easy), Want::default())?;
    }
    Ok(())
}

fn remove_handle(call: &WrappedCall) -> Result<()> {
    let (multi, easy) = (handle(call, 0), handle(call, 1));
    let accesses = (claim(easy, INTRUSION)?, claim(multi, Want::CALL)?);
    call.proceed()?;
    drop(accesses);
    if let Some(easy) = easy
        && ATTACHED.with_borrow(|attached| attached.get(&easy) == multi.as_ref())
    {
        ATTACHED.with_borrow_mut(|attached| attached.remove(&easy));
        settle::release_all(link(easy));
    }
    Ok(())
}
