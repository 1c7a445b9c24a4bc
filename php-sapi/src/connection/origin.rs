//! Where a database object's connection leads, and what a statement would send.
//!
//! The results are borrowed from the connection, so use them before any PHP code runs.

use std::ffi::c_void;

use super::{Layout, address};
use crate::extension::{Class, Value};
use crate::ffi;

static PDO: Class = Class::named("PDO");
static PDO_STATEMENT: Class = Class::named("PDOStatement");
static MYSQLI: Class = Class::named("mysqli");
static MYSQLI_STATEMENT: Class = Class::named("mysqli_stmt");

/// # Safety
/// The text must stay valid for `'a`.
unsafe fn bytes<'a>(text: ffi::ox_text) -> &'a [u8] {
    // SAFETY: as the caller guarantees. The shim gives no null pointer.
    unsafe { std::slice::from_raw_parts(text.start.cast(), text.len) }
}

fn link(object: &Value, layouts: [(&Class, Layout); 2]) -> Option<*const c_void> {
    let (_, layout) = (layouts.into_iter()).find(|(class, _)| object.is_instance_of(class))?;
    // SAFETY: each class is listed with its layout.
    unsafe { address(object, layout) }.map(|address| address as _)
}

/// The driver of a `PDO` or `PDOStatement`, and the rest of its DSN. Panics unless PDO is loaded.
pub fn of_pdo(object: &Value) -> Option<(&[u8], &[u8])> {
    let link = link(
        object,
        [(&PDO, Layout::Pdo), (&PDO_STATEMENT, Layout::PdoStatement)],
    )?;
    let (mut driver, mut source) = Default::default();
    // SAFETY: the object keeps its link alive, and that its texts.
    unsafe {
        ffi::ox_pdo_origin(link, &mut driver, &mut source);
        Some((bytes(driver), bytes(source)))
    }
}

/// The host, port and database of a `mysqli` or `mysqli_stmt`. Panics unless mysqli is loaded.
pub fn of_mysqli(object: &Value) -> Option<(&[u8], u32, &[u8])> {
    let link = link(
        object,
        [
            (&MYSQLI, Layout::Mysqli),
            (&MYSQLI_STATEMENT, Layout::MysqliStatement),
        ],
    )?;
    let (mut host, mut database) = Default::default();
    // SAFETY: as in `of_pdo`.
    unsafe {
        let port = ffi::ox_mysqli_origin(link, &mut host, &mut database);
        Some((bytes(host), port, bytes(database)))
    }
}

fn statement(value: &Value) -> Option<*mut ffi::zend_object> {
    value
        .object()
        .filter(|_| value.is_instance_of(&PDO_STATEMENT))
}

pub fn pdo_statement_text(object: &Value) -> Option<&[u8]> {
    // SAFETY: it is a statement.
    statement(object).and_then(|_| unsafe { super::statement_text(object) })
}

/// In the order of binding, each with its name if it has one.
pub fn pdo_bound_values(object: &Value) -> impl Iterator<Item = (Option<&[u8]>, &Value)> {
    let (statement, mut position) = (statement(object), 0);
    std::iter::from_fn(move || {
        let mut name = Default::default();
        // SAFETY: it is a statement, which keeps its values alive.
        unsafe {
            let value = ffi::ox_pdo_next_bound(statement?, &mut position, &mut name).as_ref()?;
            Some((
                Some(bytes(name)).filter(|name| !name.is_empty()),
                Value::borrow(value),
            ))
        }
    })
}
