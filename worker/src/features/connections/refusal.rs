//! A call that does not get its connection sends nothing, and fails as its client would.

use std::cell::Cell;

use php_sapi::connection::{self, Driver, ErrorMode};
use php_sapi::extension::{
    Array, Class, IntoValue, LOGIC_EXCEPTION, RUNTIME_EXCEPTION, Result, Value,
};
use php_sapi::guard;
use php_sapi::wrap::WrappedCall;
use shm_proto::monotonic_nanos;
use shm_proto::notice::Level;

use super::link::{Client, Link};
use super::table;
use crate::channel;
use crate::features::shared::exceptions::ASYNC;
use crate::scheduler::current;

static PDO_EXCEPTION: Class = Class::named("PDOException");
static MYSQLI_EXCEPTION: Class = Class::named("mysqli_sql_exception");
static REDIS_EXCEPTION: Class = Class::named("RedisException");
static MEMCACHED_EXCEPTION: Class = Class::named("MemcachedException");

/// "General error".
pub(super) const SQLSTATE: &str = "HY000";
/// MySQL's `CR_UNKNOWN_ERROR`. Frameworks reconnect or retry on the more specific ones.
pub(super) const ERROR_NUMBER: i64 = 2000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Cause {
    /// For this many seconds.
    Waited(f64),
    Cycle,
    CannotPark,
    NotTheHolder,
    /// It is back in its pool.
    Returned,
    /// The fiber is ending.
    Interrupted,
}

pub(super) struct Refusal {
    pub(super) link: Link,
    pub(super) cause: Cause,
}

/// Logs at most one line a second for each `last`.
pub(super) fn log_rarely(last: &'static std::thread::LocalKey<Cell<Option<u64>>>, message: &str) {
    let now = monotonic_nanos();
    if last.get().is_none_or(|last| now - last >= 1_000_000_000) {
        last.set(Some(now));
        channel::log(Level::Warn, message.into());
    }
}

thread_local! {
    static LAST_LOGGED: Cell<Option<u64>> = const { Cell::new(None) };
}

impl Refusal {
    /// Returns the message for the client's way of failing, or fails in a way of its own.
    pub(super) fn explain(&self) -> Result<String> {
        let noun = self.link.noun();
        let reason = match self.cause {
            Cause::Interrupted => return Err(guard::interrupt_function()),
            Cause::Returned => {
                return Err(LOGIC_EXCEPTION.throw(format!(
                    "The {noun} has been returned to its pool; borrow one again to use it"
                )));
            }
            Cause::Waited(seconds) => format!("which still held it after {seconds} s"),
            Cause::Cycle => "which waits for a connection that this one has claimed".into(),
            Cause::CannotPark => "and this code cannot wait for it".into(),
            Cause::NotTheHolder => "whose transaction only it can roll back".into(),
        };
        let message = format!(
            "Nothing was sent: the {noun} is claimed by another request or coroutine, {reason}"
        );
        match self.cause {
            Cause::Waited(_) | Cause::Cycle if !matches!(self.link, Link::Object(_)) => {
                channel::log(Level::Warn, message.clone());
            }
            _ => log_rarely(&LAST_LOGGED, &message),
        }
        let record = Some((self.link, message.clone()));
        table::with(|table| table.accounts.entry(current()).or_default().refusal = record);
        Ok(message)
    }

    /// Throws or warns. If it returns, so must the call, with `false`.
    pub(super) fn raise(&self, client: Client) -> Result<()> {
        let message = self.explain()?;
        let mode = match (client, self.link.database()) {
            (Client::Database(Driver::Pdo), Some(link)) => link.pdo_error_mode(),
            (Client::Database(Driver::Mysqli), _) => connection::mysqli_error_mode(),
            (Client::Database(Driver::Pgsql), _) => ErrorMode::Warning,
            _ => ErrorMode::Exception,
        };
        match mode {
            ErrorMode::Silent => Ok(()),
            ErrorMode::Warning => WrappedCall::warn(&message),
            ErrorMode::Exception => throw(client, &message),
        }
    }

    pub(super) fn fail(&self, client: Client, call: &WrappedCall) -> Result<()> {
        self.raise(client)?;
        call.set_result(false)
    }
}

pub(super) fn throw(client: Client, message: &str) -> Result<()> {
    Err(match client {
        Client::Database(Driver::Pdo) => {
            let properties = [
                ("code", Value::string(SQLSTATE)?),
                ("errorInfo", error_info(message)?.into()),
            ];
            PDO_EXCEPTION.throw_with(message, &properties)
        }
        Client::Database(Driver::Mysqli) => {
            let properties = [
                ("code", ERROR_NUMBER.into_value()?),
                ("sqlstate", Value::string(SQLSTATE)?),
            ];
            MYSQLI_EXCEPTION.throw_with(message, &properties)
        }
        Client::Database(Driver::Pgsql) => RUNTIME_EXCEPTION.throw(message),
        Client::Redis => REDIS_EXCEPTION.throw(message),
        Client::Memcached => MEMCACHED_EXCEPTION.throw(message),
        Client::Curl => ASYNC.throw(message),
    })
}

/// As `PDO::errorInfo()` has it.
pub(super) fn error_info(message: &str) -> Result<Array> {
    let mut info = Array::new();
    info.push(SQLSTATE)?;
    info.push(ERROR_NUMBER)?;
    info.push(message)?;
    Ok(info)
}

/// Why the running fiber's last call on this link was refused, if it was.
pub(super) fn last(link: Option<Link>) -> Option<String> {
    table::with(|table| {
        let (refused, message) = table.accounts.get(&current())?.refusal.as_ref()?;
        (Some(*refused) == link).then(|| message.clone())
    })
}
