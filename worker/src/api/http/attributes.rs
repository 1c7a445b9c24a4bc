//! `OxPHP\Http\Attributes`: the store that lasts as long as a request.

use php_sapi::extension::{Array, Call, Class, Declarations, Result, Value};

use super::owner::Owner;
use super::values::Values;

pub(super) static ATTRIBUTES: Class = Class::named(r"OxPHP\Http\Attributes");
static INTERFACE: Class = Class::named(r"OxPHP\Http\AttributesInterface");

/// `action` must drop no value, since a destructor would find the store empty.
fn with_store<T>(call: &Call, action: impl FnOnce(&mut Array) -> T) -> Result<T> {
    let values = Values::of(*call.state::<Owner>()?)?;
    let mut store = values.attributes.take();
    let result = action(&mut store);
    values.attributes.set(store);
    Ok(result)
}

fn key(call: &Call) -> &[u8] {
    call.arg(0)
}

pub(super) fn declare(api: &Declarations) {
    (api.class(&ATTRIBUTES).is_final().with_state())
        .method("get(string $key, mixed $default = null): mixed", |call| {
            with_store(call, |store| {
                store.get(key(call)).unwrap_or(call.arg(1)).clone()
            })
        })
        .method("set(string $key, mixed $value): void", |call| {
            with_store(call, |store| store.set(key(call), call.arg::<&Value>(1)))?.map(drop)
        })
        .method("has(string $key): bool", |call| {
            with_store(call, |store| store.get(key(call)).is_some())
        })
        .method("remove(string $key): void", |call| {
            with_store(call, |store| store.remove(key(call)))?.map(drop)
        })
        .method("all(): array", |call| {
            with_store(call, |store| store.clone())
        })
        .extract_interface(&INTERFACE)
        .declare();
}
