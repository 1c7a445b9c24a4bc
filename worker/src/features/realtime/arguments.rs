//! Reads names from PHP's arguments.

use php_sapi::extension::{Result, TYPE_ERROR, VALUE_ERROR, Value};

pub(super) fn text<'a>(bytes: &'a [u8], what: &str) -> Result<&'a str> {
    str::from_utf8(bytes).map_err(|_| VALUE_ERROR.throw(format!("{what} must be valid UTF-8")))
}

pub(super) fn topics<'a>(values: impl IntoIterator<Item = &'a Value>) -> Result<Vec<&'a str>> {
    let topic = |value: &'a Value| match value.as_bytes() {
        Some(bytes) => text(bytes, "A topic"),
        None => Err(TYPE_ERROR.throw("A topic must be a string")),
    };
    values.into_iter().map(topic).collect()
}
