//! Ties an object to the request that made it, so that no other request can read through it.

use php_sapi::extension::{Class, Declarations, RUNTIME_EXCEPTION, Result, State};
use shm_proto::queue::Ticket;
use shm_proto::request::Request;

use crate::channel::with_exchange;
use crate::config::{self, is_async_process};

static NO_ACTIVE_REQUEST: Class = Class::named(r"OxPHP\Http\Exception\NoActiveRequestException");
static ASYNC_CONTEXT: Class = Class::named(r"OxPHP\Http\Exception\AsyncContextException");
static WORKER_IDLE: Class = Class::named(r"OxPHP\Http\Exception\WorkerIdleException");

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Owner(Ticket);

impl State for Owner {}

impl Owner {
    pub(super) fn running() -> Option<Self> {
        with_exchange(|exchange| exchange.ticket())
            .flatten()
            .filter(|_| !is_async_process())
            .map(Self)
    }

    pub(super) fn require_running() -> Result<Self> {
        Self::running().ok_or_else(|| match config::is_resident() {
            _ if is_async_process() => ASYNC_CONTEXT.throw("An async task has no HTTP request"),
            true => WORKER_IDLE.throw("No HTTP request is running outside the handler"),
            false => NO_ACTIVE_REQUEST.throw("No HTTP request is running"),
        })
    }

    /// Throws unless this is the running request.
    pub(super) fn check(self) -> Result<Self> {
        let message = "This object belongs to a request that is not running";
        (Self::running().filter(|&running| running == self))
            .ok_or_else(|| NO_ACTIVE_REQUEST.throw(message))
    }

    /// `read` must keep out of the engine, which may call back into the host.
    pub(super) fn read<T>(self, read: impl FnOnce(&Request) -> T) -> Result<T> {
        self.check()?;
        Ok(with_exchange(|exchange| read(&exchange.request())).expect("it is running"))
    }
}

pub(super) fn declare(api: &Declarations) {
    api.exception(&NO_ACTIVE_REQUEST, &RUNTIME_EXCEPTION);
    api.exception(&ASYNC_CONTEXT, &NO_ACTIVE_REQUEST);
    api.exception(&WORKER_IDLE, &NO_ACTIVE_REQUEST);
}
