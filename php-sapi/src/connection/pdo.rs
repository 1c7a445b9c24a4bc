//! A connection of PDO's, and when one that is persistent can be shared.

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;

use super::library::library_function;
use super::mysql::Mysql;
use super::origin::text;
use super::pgsql::Libpq;
use crate::compat::{Connected, Module, native_part};
use crate::extension::{Array, Key, Result, Value, guarded};
use crate::ffi::{ClassPtr, ObjectPtr};
use crate::wrap::WrappedCall;
use crate::{ffi, table};

/// Each unsafe method needs the connection to be alive, and the engine's thread.
#[derive(Clone, Copy)]
pub(super) struct Pdo(pub(super) *mut ffi::pdo_dbh_t);

/// # Safety
/// `object` must be a `PDOStatement`.
pub(super) unsafe fn statement<'a>(object: ObjectPtr) -> &'a ffi::pdo_stmt_t {
    // SAFETY: as the caller guarantees.
    unsafe { &*native_part(object) }
}

/// Where a `PDO` object keeps its connection.
unsafe fn slot(object: ObjectPtr) -> *mut *mut ffi::pdo_dbh_t {
    // SAFETY: the callers pass such an object.
    unsafe { &raw mut (*native_part::<ffi::pdo_dbh_object_t>(object)).inner }
}

impl Pdo {
    pub(super) unsafe fn of(object: ObjectPtr) -> Option<Self> {
        // SAFETY: the caller passes a `PDO`.
        unsafe {
            Some(Self(*slot(object))).filter(|it| !it.0.is_null() && !(*it.0).driver.is_null())
        }
    }

    pub(super) unsafe fn driver_name<'a>(self) -> &'a [u8] {
        // SAFETY: the connection is alive, and drivers are never unloaded.
        unsafe { (*self.0).driver.as_ref() }
            .map_or(&[], |driver| unsafe { text(driver.driver_name) })
    }

    /// `None` after a second call of the constructor has failed.
    unsafe fn library_handle(self) -> Option<*mut c_void> {
        // SAFETY: the connection is alive, and each driver's data is at least that large.
        let data = unsafe { (*self.0).driver_data.cast::<Connected>().as_ref() }?;
        Some(data.connection).filter(|handle| !handle.is_null())
    }

    unsafe fn handle_of(self, driver: &[u8]) -> Option<*mut c_void> {
        // SAFETY: the connection is alive.
        unsafe {
            self.library_handle()
                .filter(|_| self.driver_name() == driver)
        }
    }

    pub(super) unsafe fn mysql(self) -> Option<Mysql> {
        static USES_MYSQLND: LazyLock<bool> = LazyLock::new(|| {
            Module::find("pdo_mysql").is_some_and(|driver| driver.depends_on(c"mysqlnd"))
        });
        // SAFETY: the connection is alive, and the handle is mysqlnd's if the driver uses that.
        unsafe {
            let handle = self.handle_of(b"mysql").filter(|_| *USES_MYSQLND)?;
            Some(Mysql((*handle.cast::<ffi::MYSQLND>()).data))
        }
    }

    pub(super) unsafe fn pgsql(self) -> Option<Libpq> {
        // SAFETY: the connection is alive.
        unsafe { self.handle_of(b"pgsql").map(Libpq) }
    }

    pub(super) unsafe fn attributes(self) -> ffi::ox_pdo_attributes {
        // SAFETY: the connection is alive.
        unsafe { ffi::ox_pdo_attributes_of(self.0) }
    }

    /// For a driver whose library we know no more of.
    pub(super) unsafe fn is_in_transaction(self) -> bool {
        // SAFETY: the connection is alive, and the function's type is that of sqlite3.h.
        unsafe {
            // PDO itself misses a BEGIN that was sent as a statement.
            if let Some(sqlite) = self.handle_of(b"sqlite") {
                let autocommits = library_function!(
                    ["pdo_sqlite"],
                    c"sqlite3_get_autocommit" as fn(*mut c_void) -> c_int
                );
                return autocommits(sqlite) == 0;
            }
            self.library_handle().is_some()
                && ((*(*self.0).methods).in_transaction)
                    .map_or((*self.0).in_txn(), |ask| ask(self.0))
        }
    }

    /// As `is_in_transaction`. It may bail out.
    pub(super) unsafe fn roll_back(self) {
        // SAFETY: the connection is alive.
        unsafe {
            if self.is_in_transaction() {
                (*(*self.0).methods)
                    .rollback
                    .map(|roll_back| roll_back(self.0));
            }
        }
    }

    /// Brings PDO's own flags up to date.
    pub(super) unsafe fn note_rollback(self, restored_autocommit: bool) {
        // SAFETY: the connection is alive.
        unsafe {
            (*self.0).set_in_txn(false);
            if restored_autocommit {
                (*self.0).set_auto_commit(true as _);
            }
        }
    }

    /// Leaves `errorCode()` as it was.
    pub(super) unsafe fn insert_id(self) -> Result<Option<Vec<u8>>> {
        // SAFETY: the connection is alive, and the driver returns null or a string of our own.
        unsafe {
            let Some(last_id) = (*(*self.0).methods).last_id else {
                return Ok(None);
            };
            let error = (*self.0).error_code;
            let id = guarded(|| last_id(self.0, std::ptr::null()))?;
            (*self.0).error_code = error;
            let copy = (!id.is_null()).then(|| table::bytes(id).to_vec());
            ffi::ox_release_string(id);
            Ok(copy)
        }
    }

    pub(super) unsafe fn outlives_handle(self) -> bool {
        // SAFETY: the connection is alive.
        unsafe { self.attributes().is_persistent && (*self.0).refcount > 1 }
    }

    /// Whether a constructor with these options would change nothing. Omitted ones have defaults.
    pub(super) unsafe fn suits(self, options: &Array) -> bool {
        // SAFETY: the connection is alive.
        let now = unsafe { self.attributes() };
        let shareable = [
            (
                ffi::PDO_ATTR_ERRMODE,
                now.error_mode,
                ffi::PDO_ERRMODE_EXCEPTION,
            ),
            (ffi::PDO_ATTR_CASE, now.letter_case, ffi::PDO_CASE_NATURAL),
            (
                ffi::PDO_ATTR_ORACLE_NULLS,
                now.oracle_nulls,
                ffi::PDO_NULL_NATURAL,
            ),
            (
                ffi::PDO_ATTR_DEFAULT_FETCH_MODE,
                now.fetch_mode,
                ffi::PDO_FETCH_BOTH,
            ),
        ];
        let given = |attribute: u32| options.get(Key::Index(attribute.into()));
        let known = shareable.iter().filter_map(|it| given(it.0)).count();
        // The one more is ATTR_PERSISTENT.
        (now.autocommits && options.len() == known + 1)
            && shareable.into_iter().all(|(attribute, current, default)| {
                given(attribute).map_or(Some(default.into()), Value::as_int) == Some(current)
            })
    }

    /// The class of the object that this call of the constructor or of `PDO::connect()` gives.
    /// `None` if PDO would refuse. From 8.4 on, a driver may have a subclass named after it.
    unsafe fn class_for(self, call: &WrappedCall) -> Option<ClassPtr> {
        // SAFETY: the connection is alive, and the call is of a method of PDO or of a subclass.
        unsafe {
            let is_builtin = |&class: &ClassPtr| (*class).type_ as u32 == ffi::ZEND_INTERNAL_CLASS;
            let pdo = (*(*call.frame).func).common.scope;
            let own = table::find_class(&[br"pdo\", self.driver_name()].concat());
            let own = own.filter(is_builtin).unwrap_or(pdo);
            let called = ffi::zend_get_called_scope(call.frame);
            let parent = |&class: &ClassPtr| Some((*class).__bindgen_anon_1.parent);
            let base = std::iter::successors(Some(called), parent).find(is_builtin)?;
            match call.this() {
                Some(_) => (base == own || base == pdo).then_some(called),
                None if called == pdo => Some(own),
                None => (base == own).then_some(called),
            }
        }
    }

    /// What those two do with a persistent connection, less the ping and the options.
    pub(super) unsafe fn attach(self, call: &WrappedCall) -> Result<bool> {
        // SAFETY: as above. A new object has a blank connection, which is its own alone.
        unsafe {
            let Some(class) = self.class_for(call) else {
                return Ok(false);
            };
            let result = call.result;
            if call.this().is_none() {
                guarded(|| ffi::ox_instantiate(result, class))?;
            }
            if let Some(object) = call.this().unwrap_or(call.result()).object() {
                ffi::ox_free_pdo_link(slot(object).replace(self.0));
                (*self.0).refcount += 1;
            }
            Ok(true)
        }
    }

    /// The object is then as if its constructor had not run, and freeing it leaves this alone.
    pub(super) unsafe fn detach(object: ObjectPtr) -> Result<()> {
        // SAFETY: the caller passes a `PDO` whose connection has another reference.
        unsafe {
            let blank = guarded(|| ffi::ox_new_pdo_link())?;
            (*slot(object).replace(blank)).refcount -= 1;
        }
        Ok(())
    }
}
