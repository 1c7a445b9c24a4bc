//! The native connections behind the objects of database and cache clients, and behind streams.

mod database;
mod library;
mod mysql;
pub mod origin;
mod pdo;
mod persistent_source;
mod pgsql;
mod socket;
mod stream;

use std::ffi::CStr;

use crate::compat::RedisSocket;
use crate::engine::{global, host};
use crate::extension::Value;
use crate::ffi::ObjectPtr;
use crate::{compat, ffi, table};
pub use database::{Database, Driver, ErrorMode, LinkState, statement_text};
use mysql::Mysql;
pub use mysql::{MysqlOutcome, mysqli_error_mode};
use pdo::Pdo;
pub use persistent_source::PersistentSource;
pub use stream::{Stream, StreamKind};

/// Where the objects of a class keep their connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Pdo,
    PdoStatement,
    Mysqli,
    MysqliStatement,
    /// Only one with rows still to be read has a connection.
    MysqliResult,
    /// In the first field of their native part.
    FirstField,
    /// The object stands for it.
    Itself,
}

/// The address of an object's connection, if it has one.
///
/// # Safety
/// The object's class must have that layout.
pub unsafe fn address(value: &Value, layout: Layout) -> Option<usize> {
    let object = value.object()?;
    // SAFETY: as the caller guarantees. These only read.
    let address = unsafe {
        match layout {
            Layout::Pdo => Pdo::of(object)?.0.cast(),
            Layout::PdoStatement => pdo::statement(object).dbh.cast(),
            Layout::Mysqli => Mysql::of_mysqli(object)?.0.cast(),
            Layout::MysqliStatement => Mysql::of_statement(object)?.0.cast(),
            Layout::MysqliResult => Mysql::of_result(object)?.0.cast(),
            Layout::FirstField => compat::connection_of(object),
            Layout::Itself => object.cast(),
        }
    };
    (!address.is_null()).then_some(address as usize)
}

/// Names an object without keeping it alive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ObjectId(ObjectPtr);

impl ObjectId {
    pub fn of(value: &Value) -> Option<Self> {
        value.object().map(Self)
    }

    pub fn address(self) -> usize {
        self.0 as usize
    }

    /// # Safety
    /// The object must not have been freed, nor be in the middle of that.
    pub unsafe fn value(self) -> Value {
        // SAFETY: as the caller guarantees.
        unsafe { Value::borrow(&crate::wrap::object_zval(self.0)) }.clone()
    }

    /// Where a phpredis object keeps its stream.
    ///
    /// # Safety
    /// It must be a live `Redis` object.
    pub unsafe fn redis_stream(self) -> Option<*mut usize> {
        // SAFETY: as the caller guarantees.
        let socket = unsafe { compat::connection_of(self.0).cast::<RedisSocket>().as_mut() };
        Some((&raw mut socket?.stream).cast())
    }
}

/// The connection that `pg_*` functions use when given none.
pub fn default_pgsql() -> Option<Value> {
    let link = crate::state::default_pgsql_link()?.get();
    // SAFETY: PHP holds a reference to it.
    (!link.is_null()).then(|| unsafe { ObjectId(link).value() })
}

/// Whether the process keeps the connection at this address for later scripts.
pub fn is_persistent(address: usize) -> bool {
    host();
    // SAFETY: a walk on the engine's thread, through a table of resources.
    unsafe {
        table::pointers::<ffi::zend_resource>(&raw const global!(executor_globals.persistent_list))
            .any(|resource| (*resource).ptr as usize == address)
    }
}

/// The address of what the process keeps under this name.
pub fn find_persistent(name: &[u8]) -> Option<usize> {
    host();
    // SAFETY: a look-up on the engine's thread, in a table of resources.
    unsafe {
        let list = &raw const global!(executor_globals.persistent_list);
        let resource = table::find::<ffi::zend_resource>(list, name)?;
        Some((*resource).ptr as usize).filter(|&address| address != 0)
    }
}

/// A numeric ini setting, as it is now or as the process started with it.
pub fn setting(name: &CStr, at_start: bool) -> i64 {
    host();
    // SAFETY: a look-up on the engine's thread.
    unsafe { ffi::zend_ini_long(name.as_ptr(), name.count_bytes(), at_start.into()) }
}
