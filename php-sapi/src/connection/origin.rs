//! Where a database object's connection leads, and what a statement would send.
//!
//! The results are borrowed from the connection, so use them before any PHP code runs.

use std::ffi::{CStr, c_char, c_void};

use super::mysql::Mysql;
use super::pdo::{self, Pdo};
use super::{Layout, address};
use crate::extension::{Class, Value};
use crate::ffi::ObjectPtr;
use crate::{ffi, table};

static PDO: Class = Class::named("PDO");
static PDO_STATEMENT: Class = Class::named("PDOStatement");
static MYSQLI: Class = Class::named("mysqli");
static MYSQLI_STATEMENT: Class = Class::named("mysqli_stmt");

/// # Safety
/// `start` must be null, or a C string that stays valid for `'a`.
pub(super) unsafe fn text<'a>(start: *const c_char) -> &'a [u8] {
    match start.is_null() {
        true => &[],
        // SAFETY: as the caller guarantees.
        false => unsafe { CStr::from_ptr(start) }.to_bytes(),
    }
}

fn link(object: &Value, layouts: [(&Class, Layout); 2]) -> Option<*const c_void> {
    let (_, layout) = (layouts.into_iter()).find(|(class, _)| object.is_instance_of(class))?;
    // SAFETY: each class is listed with its layout.
    unsafe { address(object, layout) }.map(|address| address as _)
}

/// The driver of a `PDO` or `PDOStatement`, and the rest of its DSN. Panics unless PDO is loaded.
pub fn of_pdo(object: &Value) -> Option<(&[u8], &[u8])> {
    let layouts = [(&PDO, Layout::Pdo), (&PDO_STATEMENT, Layout::PdoStatement)];
    let pdo = Pdo(link(object, layouts)? as _);
    // SAFETY: the object keeps its link alive, and that its texts.
    Some(unsafe { (pdo.driver_name(), text((*pdo.0).data_source)) })
}

/// The address, host and port of the connection of a `mysqli` or `mysqli_stmt`. Panics unless mysqli
/// is loaded.
pub fn of_mysqli(object: &Value) -> Option<(usize, &[u8], u32)> {
    let layouts = [
        (&MYSQLI, Layout::Mysqli),
        (&MYSQLI_STATEMENT, Layout::MysqliStatement),
    ];
    let link = link(object, layouts)?;
    // SAFETY: as in `of_pdo`.
    let (host, port) = unsafe { Mysql(link as _).server() };
    Some((link.addr(), host, port))
}

fn statement(value: &Value) -> Option<ObjectPtr> {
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
    // SAFETY: it is a statement, which keeps its values alive.
    unsafe {
        let all = statement(object).and_then(|it| pdo::statement(it).bound_params.as_ref());
        (all.into_iter().flat_map(|all| table::entries(all))).map(|(_, entry)| {
            let bound = &*(*entry).value.ptr.cast::<ffi::pdo_bound_param_data>();
            let name = (!bound.name.is_null()).then(|| table::bytes(bound.name));
            let value = Value::borrow(&bound.parameter);
            (name.filter(|name| !name.is_empty()), value)
        })
    }
}
