//! PDO's constructor pings a persistent connection and sets its attributes, whoever is using it.

use std::cell::Cell;

use php_sapi::builtin;
use php_sapi::connection::{self, Driver, PersistentSource};
use php_sapi::extension::{Result, Value};
use php_sapi::wrap::{WrappedCall, Wrapping};

use crate::features::connections::access::{forget, holds};
use crate::features::connections::link::{Link, PDO, number_for};
use crate::features::connections::refusal::{self, Refusal, log_rarely};
use crate::features::connections::waiting::{Want, acquire};
use crate::features::connections::{guard, table};

const OPTIONS: usize = 3;
const ATTR_PERSISTENT: i64 = 12;

thread_local! {
    static LAST_LOGGED: Cell<Option<u64>> = const { Cell::new(None) };
}

pub(super) fn install(functions: &Wrapping) {
    guard(functions, "pdo::__construct", construct);
    guard(functions, "pdo::connect", construct);
}

fn not_built(refusal: Refusal) -> Result<()> {
    let message = format!("persistent connection not built: {}", refusal.explain()?);
    refusal::throw(PDO, &message)
}

fn construct(call: &WrappedCall) -> Result<()> {
    // A subclass may reconnect by calling it again.
    let is_connected = matches!(call.this().and_then(Link::of), Some(Link::Database(..)));
    // SAFETY: this is the guard of the constructor and of its static twin.
    let Some(source) = (unsafe { PersistentSource::of(call) })? else {
        return match builtin::is_throwing() {
            true => Ok(()),
            false if is_connected => super::relink(call, call.this()),
            false => Ok(call.proceed()?),
        };
    };
    if is_connected {
        // PDO would free the old connection under its statements.
        let message = "persistent connection not built: the object has a connection already";
        return refusal::throw(PDO, message);
    }
    let opening = Link::Opening(number_for(&source.key(source.name.as_deref())));
    let _opening = match acquire(|| Some(opening), Want::CALL) {
        Ok(access) => access,
        Err(refusal) => return not_built(refusal),
    };
    let mut name = source.name.clone();
    for number in 1.. {
        let address = connection::find_persistent(&source.key(name.as_deref()));
        let link = address.map(|address| Link::Database(Driver::Pdo, address));
        let is_held = |&link: &Link| table::with_claim(link, |_| ()).is_some() && !holds(link);
        match link.filter(is_held) {
            None => return build(call, link, name.filter(|_| number > 1)),
            Some(link) if share(call, link)? => break,
            Some(_) => {}
        }
        log_rarely(
            &LAST_LOGGED,
            "A persistent PDO connection is in use and the constructor's options would change \
             it, so the constructor gets another",
        );
        let own = source.name.as_deref().unwrap_or_default();
        name = Some([own, format!("#oxphp-{number}").as_bytes()].concat());
    }
    Ok(())
}

/// A connection that is in use counts as alive.
fn share(call: &WrappedCall, link: Link) -> Result<bool> {
    let options = call.argument(OPTIONS).and_then(Value::as_array);
    match link.database().zip(options) {
        // SAFETY: the link is from the persistent list, and the call's object has none.
        Some((database, options)) if database.pdo_suits(options) => unsafe {
            database.pdo_attach(call)
        },
        _ => Ok(false),
    }
}

/// Lets PDO ping the `existing` connection or open one, under another name if `rename` gives one.
fn build(call: &WrappedCall, existing: Option<Link>, rename: Option<Vec<u8>>) -> Result<()> {
    let options = call.argument(OPTIONS).and_then(Value::as_array);
    if let (Some(name), Some(mut options)) = (rename, options.cloned()) {
        options.set(php_sapi::extension::Key::Index(ATTR_PERSISTENT), name)?;
        call.set_argument(OPTIONS, options)?;
    }
    match acquire(|| existing, Want::default()) {
        Ok(Some(access)) => access.run(None, || {
            let result = call.proceed();
            // PDO has found it dead, and will free it with its last handle.
            if let Link::Database(_, address) = access.link
                && !connection::is_persistent(address)
            {
                forget(access.link);
            }
            Ok(result?)
        })?,
        Ok(None) => call.proceed()?,
        Err(refusal) => return not_built(refusal),
    }
    // The builder holds it, so that nobody changes the attributes that it has just set.
    let handle = call.this().unwrap_or(call.result());
    let link = || Link::of(handle).filter(|link| matches!(link, Link::Database(..)));
    match acquire(link, Want::default()) {
        Ok(Some(access)) => access.run(Some(handle), || Ok(())),
        _ => Ok(()),
    }
}
