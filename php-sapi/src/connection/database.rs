//! A connection of PDO, mysqli or pgsql.

use super::mysql::Mysql;
use super::pdo::{self, Pdo};
use super::pgsql::Libpq;
use crate::engine::host;
use crate::extension::{Result, Value, guarded};
use crate::table;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Driver {
    Pdo,
    Mysqli,
    Pgsql,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LinkState {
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

#[derive(Clone, Copy)]
pub struct Database {
    driver: Driver,
    address: usize,
}

/// What is beneath a driver.
#[derive(Clone, Copy)]
enum Library {
    Mysql(Mysql),
    Libpq(Libpq),
    /// One that we know only through PDO.
    Other(Pdo),
}

impl Database {
    /// # Safety
    /// `address` must be that of a connection of this driver, which outlives every use of the value.
    pub unsafe fn at(driver: Driver, address: usize) -> Self {
        host();
        Self { driver, address }
    }

    pub(super) fn pdo(self) -> Pdo {
        assert_eq!(self.driver, Driver::Pdo);
        Pdo(self.address as _)
    }

    pub(super) fn mysqli(self) -> Mysql {
        assert_eq!(self.driver, Driver::Mysqli);
        Mysql(self.address as _)
    }

    fn library(self) -> Library {
        match self.driver {
            Driver::Mysqli => Library::Mysql(self.mysqli()),
            Driver::Pgsql => Library::Libpq(Libpq(self.address as _)),
            // SAFETY: the connection is alive, as `at` requires. So it is in the methods below.
            Driver::Pdo => unsafe {
                (self.pdo().mysql().map(Library::Mysql))
                    .or_else(|| self.pdo().pgsql().map(Library::Libpq))
                    .unwrap_or(Library::Other(self.pdo()))
            },
        }
    }

    pub fn state(self) -> LinkState {
        // SAFETY: the connection is alive.
        unsafe {
            match self.library() {
                Library::Mysql(mysql) => mysql.state(),
                Library::Libpq(pgsql) => pgsql.state(),
                Library::Other(pdo) if pdo.is_in_transaction() => LinkState::InTransaction,
                Library::Other(_) => LinkState::Idle,
            }
        }
    }

    /// False for any server but MySQL.
    pub fn autocommits(self) -> bool {
        // SAFETY: the connection is alive.
        matches!(self.library(), Library::Mysql(mysql) if unsafe { mysql.autocommits() })
    }

    /// Drops the replies that are on their way. `cut_short` says that nobody wants them completed.
    pub fn drain(self, cut_short: bool) -> Result<()> {
        // SAFETY: the connection is alive, and none of these owns anything.
        unsafe {
            guarded(|| match self.library() {
                Library::Libpq(pgsql) => pgsql.drain(cut_short),
                Library::Mysql(mysql) if !cut_short => mysql.drain(),
                Library::Mysql(_) | Library::Other(_) => {}
            })
        }
    }

    /// Returns whether no transaction is left.
    pub fn roll_back(self, restore_autocommit: bool) -> Result<bool> {
        // SAFETY: as in `drain`.
        unsafe {
            guarded(|| {
                let mut restored = false;
                match self.library() {
                    Library::Mysql(mysql) if !mysql.is_ready() => {
                        return !mysql.is_in_transaction();
                    }
                    Library::Mysql(mysql) => restored = mysql.roll_back(restore_autocommit),
                    Library::Libpq(pgsql) => pgsql.roll_back(),
                    Library::Other(pdo) => pdo.roll_back(),
                }
                if self.driver == Driver::Pdo {
                    self.pdo().note_rollback(restored);
                }
                self.state() == LinkState::Idle
            })
        }
    }

    /// Hangs up, so that the server rolls back and every later call fails.
    pub fn sever(self) -> Result<()> {
        // SAFETY: as in `drain`.
        unsafe {
            guarded(|| match self.library() {
                Library::Mysql(mysql) => mysql.sever(),
                Library::Libpq(pgsql) => pgsql.sever(),
                Library::Other(_) => {}
            })
        }
    }
}

/// # Safety
/// `statement` must be a `PDOStatement`.
pub unsafe fn statement_text(statement: &Value) -> Option<&[u8]> {
    // SAFETY: as the caller guarantees. The statement keeps its text alive.
    unsafe {
        let text = pdo::statement(statement.object()?).query_string;
        (!text.is_null()).then(|| table::bytes(text))
    }
}
