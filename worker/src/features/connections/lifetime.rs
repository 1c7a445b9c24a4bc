//! Freeing a client's object may talk to the server, or close the connection under its holder.

use php_sapi::connection::{self, Driver, ObjectId};
use php_sapi::extension::{Result, Value};
use php_sapi::fiber;
use php_sapi::wrap::{Proceed, Watcher, Wrapping};

use super::access::{forget, release_holder};
use super::clients::{self, mysqli, pdo};
use super::link::{CLASSES, Client, Link, MYSQLI, PDO, PGSQL, class_of, with_aliases};
use super::{settle, table};
use crate::scheduler::current;

pub(super) fn install(functions: &Wrapping) {
    for (tag, class) in CLASSES.iter().enumerate() {
        // Any call on a `PDO` object or its statements keeps that object alive.
        let talks = match class.client {
            PDO => class.is_part,
            PGSQL => !class.is_part,
            client => client == MYSQLI,
        };
        let iterates = matches!(class.name, "pdostatement" | "mysqli_result");
        let watcher = Watcher {
            // An alias must go with its object, also while nothing is claimed.
            gate: if class.name == "redis" {
                || true
            } else {
                super::is_needed
            },
            made_directly: class.client == MYSQLI,
            destructed: talks.then_some(put_off),
            free,
            iterate: iterates.then_some(clients::iterate),
            read: (class.client == MYSQLI).then_some(mysqli::read),
            made_up_methods: (class.name == "pdo").then_some(&pdo::driver_method),
        };
        functions.watch(class.name, tag, watcher);
    }
}

/// While it is another fiber's turn, the object is left for that one to free.
fn put_off(object: &Value) {
    if let Some(link) = Link::of(object) {
        table::with_claim(link, |claim| {
            if claim.holder.is_some_and(|holder| holder != current()) {
                claim.put_off.push(object.clone());
            }
        });
    }
}

fn free(object: &Value, proceed: Proceed) -> Result<()> {
    let (Some(class), Some(id), Some(link)) =
        (class_of(object), ObjectId::of(object), Link::of(object))
    else {
        return proceed();
    };
    if class.is_part {
        return match class.client {
            PGSQL => proceed(),
            _ => as_holder(link, proceed),
        };
    }
    clients::note_freed(id);
    let is_shared = with_aliases(|aliases| aliases.remove(&id)).is_some();
    let is_last_in_use = drop_handle(link, id);
    match (link, link.database()) {
        (Link::Database(Driver::Pdo, _), Some(database)) if database.pdo_outlives_handle() => {
            if is_last_in_use {
                return as_holder(link, proceed);
            }
            // SAFETY: this is a `PDO` object that is being freed, and the link outlives it.
            unsafe { database.pdo_detach(object) }?;
            proceed()
        }
        (Link::Database(Driver::Pgsql, address), _) if connection::is_persistent(address) => {
            as_holder(link, proceed)
        }
        (Link::Memcached(address), _) if connection::is_persistent(address) => proceed(),
        _ if is_shared && class.client == Client::Redis => proceed(),
        // Its statements may still be in other hands.
        (Link::Database(Driver::Mysqli, _), _) => fiber::without_switching(|| {
            forget(link);
            // It must be freed whatever happens here.
            let _ = settle::before_closing(link);
            proceed()
        }),
        _ => {
            forget(link);
            proceed()
        }
    }
}

/// Returns whether the connection may be reset now: nobody holds it, or its holder has used this
/// handle and has no other.
fn drop_handle(link: Link, id: ObjectId) -> bool {
    table::with(|table| {
        table.loans.remove(&link);
        let Some(claim) = table.claims.get_mut(&link) else {
            return true;
        };
        let is_last = claim.holder.is_none_or(|holder| {
            let handles = claim.members.get(&holder).map(|member| &member.handles[..]);
            claim.calls == 0 && handles.map_or(claim.activity.handle == Some(id), |all| all == [id])
        });
        claim.activity.handle.take_if(|handle| *handle == id);
        for member in claim.members.values_mut() {
            member.handles.retain(|&handle| handle != id);
        }
        is_last
    })
}

/// Runs the freeing with nobody else on the connection. It cannot wait, so where it is another's
/// turn it borrows that, and lets no fiber run meanwhile.
fn as_holder(link: Link, proceed: Proceed) -> Result<()> {
    let fiber = current();
    let (holder, is_claimed) = table::with(|table| {
        let is_claimed = table.claims.contains_key(&link);
        let claim = table.claims.entry(link).or_default();
        claim.calls += 1;
        (claim.holder.replace(fiber), is_claimed)
    });
    let result = match is_claimed && holder != Some(fiber) {
        true => fiber::without_switching(proceed),
        false => proceed(),
    };
    if !is_claimed {
        release_holder(link);
        return result;
    }
    table::with(|table| {
        if let Some(claim) = table.claims.get_mut(&link) {
            (claim.holder, claim.calls) = (holder, claim.calls - 1);
            table.pass_on(link);
        }
    });
    result
}
