//! A connection of mysqlnd, which is beneath mysqli and, in most builds, beneath PDO's driver.

use super::{Database, ErrorMode, LinkState};
use crate::compat::{self, native_part};
use crate::ffi::{self, ObjectPtr};

/// Each unsafe method needs the connection to be alive, and the engine's thread. Those that talk to
/// the server may park and bail out.
#[derive(Clone, Copy)]
pub(super) struct Mysql(pub(super) *mut ffi::MYSQLND_CONN_DATA);

/// What mysqli reports about the last statement.
pub struct MysqlOutcome {
    affected_rows: u64,
    insert_id: u64,
    warnings: u32,
    field_count: u32,
    /// Its list belongs to the connection.
    error: Box<ffi::MYSQLND_ERROR_INFO>,
}

/// Calls a method of the connection.
macro_rules! call {
    ($connection:expr, $method:ident $(, $argument:expr)*) => {
        ((*(*$connection).m).$method.expect("mysqlnd has it"))($connection $(, $argument)*)
    };
}

/// What an object of one of mysqli's classes stands for, until it is closed.
unsafe fn payload<'a, T>(object: ObjectPtr) -> Option<&'a T> {
    // SAFETY: the callers pass such an object, and name its kind.
    unsafe {
        let resource = (*native_part::<ffi::mysqli_object>(object)).ptr;
        let resource = resource.cast::<ffi::MYSQLI_RESOURCE>().as_ref()?;
        resource.ptr.cast::<T>().as_ref()
    }
}

impl Mysql {
    pub(super) unsafe fn of_mysqli(object: ObjectPtr) -> Option<Self> {
        // SAFETY: the caller passes a `mysqli`.
        unsafe { Some(Self(payload::<ffi::MY_MYSQL>(object)?.mysql.as_ref()?.data)) }
    }

    pub(super) unsafe fn of_statement(object: ObjectPtr) -> Option<Self> {
        // SAFETY: the caller passes a `mysqli_stmt`.
        unsafe {
            let statement = payload::<ffi::MY_STMT>(object)?.stmt.as_ref()?;
            Self::unless_closed(statement.data.as_ref()?.conn)
        }
    }

    /// Only a result with rows still to be read has a connection.
    pub(super) unsafe fn of_result(object: ObjectPtr) -> Option<Self> {
        // SAFETY: the caller passes a `mysqli_result`.
        unsafe {
            let result = payload::<ffi::MYSQLND_RES>(object)?;
            (result.unbuf.as_ref()).filter(|rows| !rows.eof_reached)?;
            Self::unless_closed(result.conn)
        }
    }

    /// A statement or a result may outlive the `mysqli` object, whose end nobody would hear of again.
    unsafe fn unless_closed(connection: *mut ffi::MYSQLND_CONN_DATA) -> Option<Self> {
        // SAFETY: the statement or result keeps the structure alive.
        Some(Self(connection)).filter(|it| !it.0.is_null() && !unsafe { it.stream() }.is_null())
    }

    unsafe fn stream(self) -> *mut ffi::php_stream {
        // SAFETY: a live connection has these parts. So it is in the methods below.
        unsafe { (*(*(*self.0).vio).data).stream }
    }

    unsafe fn has_status(self, flag: u32) -> bool {
        // SAFETY: the connection is alive.
        unsafe { (*(*self.0).upsert_status).server_status & flag != 0 }
    }

    pub(super) unsafe fn autocommits(self) -> bool {
        // SAFETY: the connection is alive.
        unsafe { self.has_status(ffi::SERVER_STATUS_AUTOCOMMIT) }
    }

    pub(super) unsafe fn is_in_transaction(self) -> bool {
        // SAFETY: the connection is alive.
        unsafe { self.has_status(ffi::SERVER_STATUS_IN_TRANS) }
    }

    /// Whether it could send a statement now.
    pub(super) unsafe fn is_ready(self) -> bool {
        // SAFETY: the connection is alive.
        unsafe { (*self.0).state.state == ffi::CONN_READY }
    }

    pub(super) unsafe fn state(self) -> LinkState {
        // SAFETY: the connection is alive.
        unsafe {
            match (*self.0).state.state {
                ffi::CONN_READY if self.is_in_transaction() => LinkState::InTransaction,
                ffi::CONN_READY | ffi::CONN_ALLOCED => LinkState::Idle,
                ffi::CONN_QUIT_SENT => LinkState::Lost,
                _ => LinkState::Unread,
            }
        }
    }

    /// Rows that belong to a live statement or result are left to that object.
    pub(super) unsafe fn drain(self) {
        let connection = self.0;
        // SAFETY: the connection is alive, and each method is called in the state that it is for.
        let step = || unsafe {
            match (*connection).state.state {
                ffi::CONN_QUERY_SENT => call!(connection, reap_query),
                ffi::CONN_NEXT_RESULT_PENDING => call!(connection, next_result),
                ffi::CONN_FETCHING_DATA if !(*connection).current_result.is_null() => {
                    let rows = call!(connection, use_result);
                    let free = rows.as_ref().and_then(|rows| rows.m.free_result);
                    free.map_or(ffi::FAIL, |free| free(rows, true))
                }
                _ => ffi::FAIL,
            }
        };
        while step() == ffi::PASS {}
    }

    /// The connection must be ready. Returns whether it has had to turn autocommit on again.
    pub(super) unsafe fn roll_back(self, restore_autocommit: bool) -> bool {
        let connection = self.0;
        let (flags, name) = (ffi::TRANS_COR_NO_OPT, std::ptr::null());
        // SAFETY: the connection is alive.
        unsafe {
            call!(connection, tx_commit_or_rollback, false, flags, name);
            let restores =
                restore_autocommit && self.state() == LinkState::Idle && !self.autocommits();
            if restores {
                call!(connection, set_autocommit, 1);
            }
            restores
        }
    }

    pub(super) unsafe fn sever(self) {
        // SAFETY: the connection is alive, and owns its stream.
        unsafe {
            (*self.0).state.state = ffi::CONN_QUIT_SENT;
            (*(*self.0).upsert_status).server_status &= !ffi::SERVER_STATUS_IN_TRANS;
            if !self.stream().is_null() {
                super::stream::sever(self.stream());
            }
        }
    }

    /// The host, which is empty for a unix socket, and the port.
    pub(super) unsafe fn server<'a>(self) -> (&'a [u8], u32) {
        // SAFETY: the connection is alive, and so is its address, such as `tcp://host:3306`.
        unsafe {
            let address = super::origin::text((*self.0).scheme.s);
            let host = address.strip_prefix(b"tcp://").unwrap_or_default();
            let end = host.iter().rposition(|&byte| byte == b':');
            (&host[..end.unwrap_or(0)], (*self.0).port)
        }
    }
}

/// For a connection of mysqli.
impl Database {
    pub fn mysql_outcome(self) -> MysqlOutcome {
        let connection = self.mysqli().0;
        // SAFETY: the connection is alive.
        unsafe {
            let status = &*(*connection).upsert_status;
            MysqlOutcome {
                affected_rows: status.affected_rows,
                insert_id: status.last_insert_id,
                warnings: status.warning_count,
                field_count: (*connection).field_count,
                error: Box::new(*(*connection).error_info),
            }
        }
    }

    pub fn restore_mysql_outcome(self, outcome: &MysqlOutcome) {
        let connection = self.mysqli().0;
        // SAFETY: the connection is alive.
        unsafe {
            let status = &mut *(*connection).upsert_status;
            status.affected_rows = outcome.affected_rows;
            status.last_insert_id = outcome.insert_id;
            status.warning_count = outcome.warnings;
            (*connection).field_count = outcome.field_count;
            let error = &mut *(*connection).error_info;
            error.error_no = outcome.error.error_no;
            error.sqlstate = outcome.error.sqlstate;
            error.error = outcome.error.error;
        }
    }
}

pub fn mysqli_error_mode() -> ErrorMode {
    const MYSQLI_REPORT_ERROR: ffi::zend_long = 1;
    const MYSQLI_REPORT_STRICT: ffi::zend_long = 2;
    // SAFETY: `find` has checked the thread, and the globals live for ever.
    let mode = (compat::MYSQLI.find()).map_or(0, |globals| unsafe { (*globals).report_mode });
    match (mode & MYSQLI_REPORT_ERROR, mode & MYSQLI_REPORT_STRICT) {
        (0, _) => ErrorMode::Silent,
        (_, 0) => ErrorMode::Warning,
        _ => ErrorMode::Exception,
    }
}
