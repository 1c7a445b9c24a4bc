//! The guarded clients, and what their calls have in common.

pub(super) mod caches;
mod curl;
pub(super) mod mysqli;
pub(super) mod pdo;
mod persistent_pdo;
mod pgsql;
pub(super) mod streams;

use php_sapi::connection::ObjectId;
use php_sapi::extension::{Result, Value};
use php_sapi::wrap::{Proceed, WrappedCall, Wrapping};

use super::access::{Access, forget};
use super::link::{Client, Link, class_of, with_aliases};
use super::waiting::{Want, acquire};
use super::{refusal, settle};

pub(super) fn install(functions: &Wrapping) {
    pdo::install(functions);
    persistent_pdo::install(functions);
    mysqli::install(functions);
    pgsql::install(functions);
    caches::install(functions);
    curl::install(functions);
    streams::install(functions);
}

pub(super) fn note_freed(object: ObjectId) {
    caches::note_freed(object);
    curl::note_freed(object);
}

pub(super) fn forget_all() {
    with_aliases(|aliases| aliases.clear());
    caches::forget_all();
    curl::forget_all();
}

/// An object together with its id.
fn identified(object: Option<&Value>) -> Option<(&Value, ObjectId)> {
    object.zip(object.and_then(ObjectId::of))
}

/// The object of this client that a method or its procedural twin is called on.
fn subject(call: &WrappedCall, client: Client) -> Option<&Value> {
    let is_ours = |value: &&Value| class_of(value).is_some_and(|class| class.client == client);
    call.this().or_else(|| call.argument(0)).filter(is_ours)
}

/// Runs `body` once it is the fiber's turn on the object's connection, or else fails the call.
fn with_access(
    call: &WrappedCall,
    object: Option<&Value>,
    want: Want,
    body: impl FnOnce(Access) -> Result<()>,
) -> Result<()> {
    let Some((object, class)) = object.and_then(|object| Some((object, class_of(object)?))) else {
        return Ok(call.proceed()?);
    };
    match acquire(|| Link::of(object), want) {
        Ok(Some(access)) => body(access),
        Ok(None) => Ok(call.proceed()?),
        Err(refusal) => refusal.fail(class.client, call),
    }
}

/// A call that needs nothing but its turn.
fn plain(call: &WrappedCall, object: Option<&Value>, want: Want) -> Result<()> {
    with_access(call, object, want, |access| {
        access.run(object, || Ok(call.proceed()?))
    })
}

/// As `plain`, for a method of the object.
fn plain_method(call: &WrappedCall) -> Result<()> {
    plain(call, call.this(), Want::default())
}

/// A call that may close the object's connection, or give it another.
fn relink(call: &WrappedCall, object: Option<&Value>) -> Result<()> {
    with_access(call, object, Want::default(), |access| {
        let Some((object, id)) = identified(object) else {
            return Ok(());
        };
        // It may park with the new connection half made, which others must not find.
        let (link, alive) = (access.link, object.clone());
        let outer = with_aliases(|aliases| aliases.insert(id, link));
        let result = access.run(Some(object), || {
            settle::before_closing(link)?;
            let result = call.proceed();
            if outer.is_none() {
                with_aliases(|aliases| aliases.remove(&id));
            }
            if Link::of(&alive) != Some(link) {
                forget(link);
            }
            Ok(result?)
        });
        if outer.is_none() {
            with_aliases(|aliases| aliases.remove(&id));
        }
        result
    })
}

/// A `foreach` has no way to fail but an exception.
pub(super) fn iterate(object: &Value, proceed: Proceed) -> Result<()> {
    let object = object.clone();
    let acquired = acquire(|| Link::of(&object), Want::default());
    match (acquired, class_of(&object)) {
        (Ok(Some(access)), _) => access.run(None, proceed),
        (Err(refusal), Some(class)) => refusal::throw(class.client, &refusal.explain()?),
        _ => proceed(),
    }
}

/// The part of a wrapped name after its class or prefix.
fn short_name<'a>(name: &'a str, prefix: &str) -> &'a str {
    name.strip_prefix(prefix).unwrap_or(name)
}
