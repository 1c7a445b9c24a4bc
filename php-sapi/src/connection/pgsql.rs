//! A connection of libpq, which is beneath both pgsql and PDO's driver.

use std::ffi::{c_char, c_int, c_void};

use super::LinkState;
use super::library::library_function;

type Pointer = *mut c_void;

/// Each method needs the connection to be alive, and the engine's thread. Those that talk to the
/// server may park.
#[derive(Clone, Copy)]
pub(super) struct Libpq(pub(super) Pointer);

macro_rules! libpq {
    ($($declaration:tt)+) => {
        library_function!(["pgsql", "pdo_pgsql"], $($declaration)+)
    };
}

// From libpq-fe.h, whose values are fixed.
const PQTRANS_IDLE: c_int = 0;
const PQTRANS_ACTIVE: c_int = 1;
const PQTRANS_INTRANS: c_int = 2;
const PQTRANS_INERROR: c_int = 3;
const PGRES_COPY_OUT: c_int = 3;
const PGRES_COPY_IN: c_int = 4;
const PGRES_FATAL_ERROR: c_int = 7;
const PGRES_COPY_BOTH: c_int = 8;

/// Frees a result, and returns its status.
unsafe fn finish(result: Pointer) -> c_int {
    // SAFETY: the callers own the result. The types are those of libpq-fe.h, here and below.
    unsafe {
        let status = libpq!(c"PQresultStatus" as fn(Pointer) -> c_int)(result);
        libpq!(c"PQclear" as fn(Pointer))(result);
        status
    }
}

impl Libpq {
    pub(super) unsafe fn state(self) -> LinkState {
        // SAFETY: the connection is alive.
        match unsafe { libpq!(c"PQtransactionStatus" as fn(Pointer) -> c_int)(self.0) } {
            PQTRANS_IDLE => LinkState::Idle,
            PQTRANS_ACTIVE => LinkState::Unread,
            PQTRANS_INTRANS | PQTRANS_INERROR => LinkState::InTransaction,
            _ => LinkState::Lost,
        }
    }

    pub(super) unsafe fn drain(self, cancel: bool) {
        // A COPY never runs out of results, and nor does a wait that keeps failing.
        const MOST_ERRORS: u32 = 3;
        let mut errors = 0;
        // SAFETY: the connection is alive.
        unsafe {
            if cancel {
                libpq!(c"PQrequestCancel" as fn(Pointer) -> c_int)(self.0);
            }
            while errors < MOST_ERRORS
                && let result = libpq!(c"PQgetResult" as fn(Pointer) -> Pointer)(self.0)
                && !result.is_null()
            {
                match finish(result) {
                    PGRES_COPY_OUT | PGRES_COPY_IN | PGRES_COPY_BOTH => return,
                    PGRES_FATAL_ERROR => errors += 1,
                    _ => {}
                }
            }
        }
    }

    pub(super) unsafe fn roll_back(self) {
        // SAFETY: the connection is alive, and libpq takes a null result too.
        unsafe {
            if self.state() == LinkState::InTransaction {
                let execute = libpq!(c"PQexec" as fn(Pointer, *const c_char) -> Pointer);
                finish(execute(self.0, c"ROLLBACK".as_ptr()));
            }
        }
    }

    pub(super) unsafe fn sever(self) {
        // SAFETY: the connection is alive, and owns that descriptor.
        unsafe {
            let socket = libpq!(c"PQsocket" as fn(Pointer) -> c_int)(self.0);
            libc::shutdown(socket, libc::SHUT_RDWR);
            libpq!(c"PQconsumeInput" as fn(Pointer) -> c_int)(self.0);
        }
    }
}
