//! `OxPHP\Http\Session`: a live, read-only view of PHP's session.

use php_sapi::extension::{Array, Call, Class, Declarations, Result};
use php_sapi::input::{self, Session};

use super::owner::Owner;

pub(super) static SESSION: Class = Class::named(r"OxPHP\Http\Session");
static INTERFACE: Class = Class::named(r"OxPHP\Http\SessionInterface");

/// A session that has been destroyed since is empty.
fn session(call: &Call) -> Result<Session> {
    call.state::<Owner>()?.check()?;
    Ok(input::session().unwrap_or_default())
}

/// A copy without references, through which the session could be changed.
fn all(call: &Call) -> Result<Array> {
    let mut copy = Array::new();
    for (key, value) in session(call)?.values.iter() {
        copy.set(key.as_key(), value)?;
    }
    Ok(copy)
}

pub(super) fn declare(api: &Declarations) {
    (api.class(&SESSION).is_final().with_state())
        .method("id(): string", |call| Ok(session(call)?.id))
        .method("name(): string", |call| Ok(session(call)?.name))
        .method("get(string $key, mixed $default = null): mixed", |call| {
            let (values, key) = (session(call)?.values, call.arg::<&[u8]>(0));
            Ok(values.get(key).unwrap_or(call.arg(1)).clone())
        })
        .method("has(string $key): bool", |call| {
            Ok(session(call)?.values.get(call.arg::<&[u8]>(0)).is_some())
        })
        .method("all(): array", all)
        .extract_interface(&INTERFACE)
        .declare();
}
