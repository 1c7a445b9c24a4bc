//! A connection of PDO's, and when one that is persistent can be shared.

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;

use super::library::library_function;
use super::mysql::Mysql;
use super::origin::text;
use super::pgsql::Libpq;
use super::{Database, ErrorMode};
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
        unsafe { (self.driver_name() == driver).then(|| self.library_handle())? }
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
            if self.is_in_transaction()
                && let Some(roll_back) = (*(*self.0).methods).rollback
            {
                roll_back(self.0);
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
}

/// For a connection of PDO.
impl Database {
    fn pdo_attributes(self) -> ffi::ox_pdo_attributes {
        // SAFETY: the connection is alive.
        unsafe { ffi::ox_pdo_attributes_of(self.pdo().0) }
    }

    pub fn pdo_error_mode(self) -> ErrorMode {
        match self.pdo_attributes().error_mode as u32 {
            ffi::PDO_ERRMODE_SILENT => ErrorMode::Silent,
            ffi::PDO_ERRMODE_WARNING => ErrorMode::Warning,
            _ => ErrorMode::Exception,
        }
    }

    pub fn pdo_is_pgsql(self) -> bool {
        // SAFETY: the connection is alive.
        unsafe { self.pdo().pgsql() }.is_some()
    }

    /// Some drivers ask the server. It leaves `errorCode()` as it was.
    pub fn pdo_insert_id(self) -> Result<Option<Vec<u8>>> {
        let link = self.pdo().0;
        // SAFETY: the connection is alive, and the driver returns null or a string of our own.
        unsafe {
            let Some(last_id) = (*(*link).methods).last_id else {
                return Ok(None);
            };
            let error = (*link).error_code;
            let id = guarded(|| last_id(link, std::ptr::null()))?;
            (*link).error_code = error;
            let copy = (!id.is_null()).then(|| table::bytes(id).to_vec());
            ffi::ox_release_string(id);
            Ok(copy)
        }
    }

    /// Whether it stays open when one `PDO` object is freed.
    pub fn pdo_outlives_handle(self) -> bool {
        // SAFETY: the connection is alive.
        self.pdo_attributes().is_persistent && unsafe { (*self.pdo().0).refcount } > 1
    }

    /// Whether a constructor with these options would change nothing. Omitted ones have defaults.
    pub fn pdo_suits(self, options: &Array) -> bool {
        let now = self.pdo_attributes();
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
    unsafe fn pdo_class_for(self, call: &WrappedCall) -> Option<ClassPtr> {
        // SAFETY: the connection is alive, and the call is of a method of PDO or of a subclass.
        unsafe {
            let is_builtin = |&class: &ClassPtr| (*class).type_ as u32 == ffi::ZEND_INTERNAL_CLASS;
            let pdo = (*(*call.frame).func).common.scope;
            let own = table::find_class(&[br"pdo\", self.pdo().driver_name()].concat());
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

    /// Does what the constructor or `PDO::connect()` would, less the ping and the options. Returns
    /// false if the class that is called belongs to another driver.
    ///
    /// # Safety
    /// The link must be persistent, and `call` one of those two, on no object that has a link.
    pub unsafe fn pdo_attach(self, call: &WrappedCall) -> Result<bool> {
        // SAFETY: as the caller guarantees. A new object has a blank connection, which is its own alone.
        unsafe {
            let Some(class) = self.pdo_class_for(call) else {
                return Ok(false);
            };
            let result = call.result;
            if call.this().is_none() {
                guarded(|| ffi::ox_instantiate(result, class))?;
            }
            if let Some(object) = call.this().unwrap_or(call.result()).object() {
                ffi::ox_free_pdo_link(slot(object).replace(self.pdo().0));
                (*self.pdo().0).refcount += 1;
            }
            Ok(true)
        }
    }

    /// The object is then as if its constructor had not run, so freeing it sends and resets nothing.
    ///
    /// # Safety
    /// `handle` must be a `PDO` object that is being freed, on this link, which outlives it.
    pub unsafe fn pdo_detach(self, handle: &Value) -> Result<()> {
        let object = handle.object().expect("a PDO object");
        // SAFETY: as the caller guarantees, the connection has another reference.
        unsafe {
            let blank = guarded(|| ffi::ox_new_pdo_link())?;
            (*slot(object).replace(blank)).refcount -= 1;
        }
        Ok(())
    }
}
