//! A connection of PDO, mysqli or pgsql.

use std::ffi::c_void;

use crate::engine::host;
use crate::extension::{Result, Value, guarded};
use crate::wrap::Call;
use crate::{ffi, table};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(u32)]
pub enum Driver {
    Pdo = ffi::OX_PDO,
    Mysqli = ffi::OX_MYSQLND,
    Pgsql = ffi::OX_LIBPQ,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Idle,
    InTransaction,
    /// A reply is on its way, or has been read only in part.
    Unread,
    Lost,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorMode {
    Silent,
    Warning,
    Exception,
}

/// What mysqli reports about the last statement.
pub struct MysqlOutcome(Box<ffi::ox_mysql_outcome>);

#[derive(Clone, Copy)]
pub struct Database {
    driver: u32,
    link: *mut c_void,
}

impl Database {
    /// # Safety
    /// `address` must be that of a connection of this driver, which outlives every use of the value.
    pub unsafe fn at(driver: Driver, address: usize) -> Self {
        host();
        Self {
            driver: driver as u32,
            link: address as *mut c_void,
        }
    }

    fn of(self, driver: Driver) -> *mut c_void {
        assert_eq!(self.driver, driver as u32);
        self.link
    }

    pub fn state(self) -> State {
        // SAFETY: the link is valid, as `at` requires. So it is in the methods below.
        match unsafe { ffi::ox_link_state_of(self.driver, self.link) } {
            ffi::OX_LINK_IDLE => State::Idle,
            ffi::OX_LINK_IN_TRANSACTION => State::InTransaction,
            ffi::OX_LINK_UNREAD => State::Unread,
            _ => State::Lost,
        }
    }

    /// False for any server but MySQL.
    pub fn autocommits(self) -> bool {
        // SAFETY: the link is valid.
        unsafe { ffi::ox_link_autocommits(self.driver, self.link) }
    }

    /// Drops the replies that are on their way. `cut_short` says that nobody wants them completed.
    pub fn drain(self, cut_short: bool) -> Result<()> {
        // SAFETY: the link is valid.
        unsafe { guarded(|| ffi::ox_link_drain(self.driver, self.link, cut_short)) }
    }

    /// Returns whether no transaction is left.
    pub fn roll_back(self, restore_autocommit: bool) -> Result<bool> {
        // SAFETY: the link is valid.
        unsafe { guarded(|| ffi::ox_link_roll_back(self.driver, self.link, restore_autocommit)) }
    }

    /// Hangs up, so that the server rolls back and every later call fails.
    pub fn sever(self) -> Result<()> {
        // SAFETY: the link is valid.
        unsafe { guarded(|| ffi::ox_link_sever(self.driver, self.link)) }
    }

    pub fn mysql_outcome(self) -> MysqlOutcome {
        let mut outcome = Box::default();
        // SAFETY: the link is valid, and mysqli's.
        unsafe { ffi::ox_mysql_save_outcome(self.of(Driver::Mysqli), &mut *outcome) };
        MysqlOutcome(outcome)
    }

    pub fn restore_mysql_outcome(self, outcome: &MysqlOutcome) {
        // SAFETY: the link is valid, and mysqli's.
        unsafe { ffi::ox_mysql_restore_outcome(self.of(Driver::Mysqli), &*outcome.0) };
    }

    pub fn pdo_error_mode(self) -> ErrorMode {
        // SAFETY: the link is valid, and PDO's.
        match unsafe { ffi::ox_pdo_error_mode(self.of(Driver::Pdo)) } {
            0 => ErrorMode::Silent,
            1 => ErrorMode::Warning,
            _ => ErrorMode::Exception,
        }
    }

    pub fn pdo_is_pgsql(self) -> bool {
        // SAFETY: the link is valid, and PDO's.
        unsafe { ffi::ox_pdo_is_pgsql(self.of(Driver::Pdo)) }
    }

    /// Some drivers ask the server.
    pub fn pdo_insert_id(self) -> Result<Option<Vec<u8>>> {
        let link = self.of(Driver::Pdo);
        // SAFETY: the link is valid, and PDO's.
        let id = unsafe { Value::made_by(|out| ffi::ox_pdo_insert_id(out, link)) }?;
        Ok(id.as_bytes().map(Vec::from))
    }

    /// Whether it stays open when one `PDO` object is freed.
    pub fn pdo_outlives_handle(self) -> bool {
        // SAFETY: the link is valid, and PDO's.
        unsafe { ffi::ox_pdo_outlives_handle(self.of(Driver::Pdo)) }
    }

    /// Whether a constructor with these options would leave its attributes as they are.
    pub fn pdo_suits(self, options: &crate::extension::Array) -> bool {
        // SAFETY: the link is valid, and PDO's.
        unsafe { ffi::ox_pdo_suits(self.of(Driver::Pdo), options.as_value().as_ptr()) }
    }

    /// Stands in for the constructor or `PDO::connect()`. Returns false if the class that is called
    /// belongs to another driver.
    ///
    /// # Safety
    /// The link must be persistent, and `call` one of those two, on no object that has a link.
    pub unsafe fn pdo_attach(self, call: &Call) -> Result<bool> {
        let (frame, result, link) = (call.frame, call.result, self.of(Driver::Pdo));
        // SAFETY: as the caller guarantees.
        unsafe { guarded(|| ffi::ox_pdo_attach(frame, result, link)) }
    }

    /// Freeing the object then sends nothing and resets nothing.
    ///
    /// # Safety
    /// `handle` must be a `PDO` object that is being freed, on this link, which outlives it.
    pub unsafe fn pdo_detach(self, handle: &Value) -> Result<()> {
        let object = handle.object().expect("a PDO object");
        // SAFETY: as the caller guarantees.
        unsafe { guarded(|| ffi::ox_pdo_detach(object)) }
    }
}

/// # Safety
/// `statement` must be a `PDOStatement`.
pub unsafe fn statement_text(statement: &Value) -> Option<&[u8]> {
    // SAFETY: as the caller guarantees. The statement keeps its text alive.
    unsafe {
        let text = ffi::ox_pdo_statement_text(statement.object()?);
        (!text.is_null()).then(|| table::bytes(text))
    }
}

/// # Safety
/// The mysqli extension must be loaded, and this be the engine's thread.
pub unsafe fn mysqli_error_mode() -> ErrorMode {
    let (mut reports, mut throws) = (false, false);
    // SAFETY: as the caller guarantees.
    unsafe { ffi::ox_mysqli_report_mode(&mut reports, &mut throws) };
    match (reports, throws) {
        (false, _) => ErrorMode::Silent,
        (true, false) => ErrorMode::Warning,
        (true, true) => ErrorMode::Exception,
    }
}

/// What a call of PDO's constructor asks a persistent connection to.
pub struct PersistentSource {
    source: Vec<u8>,
    /// The script's own, given as `ATTR_PERSISTENT`.
    pub name: Option<Vec<u8>>,
}

impl PersistentSource {
    /// `None` if it asks for an ordinary connection, or is about to fail.
    ///
    /// # Safety
    /// `call` must be the running function, and take the constructor's parameters.
    pub unsafe fn of(call: &Call) -> Result<Option<Self>> {
        let mut name = Value::null();
        let (frame, name_ptr) = (call.frame, name.as_mut_ptr());
        // SAFETY: as the caller guarantees. It fills two null values of ours.
        let source =
            unsafe { Value::made_by(|out| ffi::ox_pdo_persistent_source(frame, out, name_ptr)) }?;
        Ok(source.as_bytes().map(|source| Self {
            source: source.into(),
            name: name.as_bytes().map(Vec::from),
        }))
    }

    /// What the process keeps the connection under, when `ATTR_PERSISTENT` gives it this name.
    pub fn key(&self, name: Option<&[u8]>) -> Vec<u8> {
        name.map_or_else(
            || self.source.clone(),
            |name| [&self.source[..], b":", name].concat(),
        )
    }
}
