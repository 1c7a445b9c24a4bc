//! What this process is, and so how it reaches the supervisor.

use std::cell::RefCell;
use std::io::Write;

use php_sapi::RequestInfo;
use php_sapi::extension::{Result, Stop, Value};
use shm_proto::control::Event;
use shm_proto::notice::{Level, LogLine, Notice, log_text};
use shm_proto::request::Request;
use shm_proto::socket::Socket;

use super::{Exchange, InFlight, with_info};
use crate::os::is_forked_by_script;

pub(crate) enum Role {
    Starting,
    Prototype(Socket),
    Worker(Box<Exchange>),
    /// Runs a command-line script, with no server.
    Script {
        superglobals: bool,
    },
}

thread_local! {
    /// Never borrowed across a call into the engine, which may call back.
    static ROLE: RefCell<Role> = const { RefCell::new(Role::Starting) };
}

/// A new worker thereby closes the prototype's control socket.
pub(crate) fn assume(role: Role) {
    ROLE.set(role);
}

pub(crate) fn with_control<T>(action: impl FnOnce(&Socket) -> T) -> T {
    ROLE.with_borrow(|role| match role {
        Role::Prototype(control) => action(control),
        _ => unreachable!("only the prototype has the control socket"),
    })
}

/// If this fails the supervisor has gone, which the next receive reports.
pub(crate) fn tell_supervisor(event: &Event) {
    let _ = with_control(|control| control.send(event, &[]));
}

/// `None` in the prototype, where PHP runs only to preload, on the command line, and in a fork.
pub(crate) fn with_exchange<T>(action: impl FnOnce(&mut Exchange) -> T) -> Option<T> {
    ROLE.with_borrow_mut(|role| match role {
        Role::Worker(exchange) if !is_forked_by_script() => Some(action(exchange)),
        _ => None,
    })
}

/// `None` outside a request.
pub(crate) fn with_running<T>(action: impl FnOnce(&mut InFlight) -> T) -> Option<T> {
    with_exchange(|exchange| exchange.running.as_mut().map(action))?
}

/// 0 outside a worker.
pub(crate) fn worker_id() -> usize {
    with_exchange(|exchange| exchange.worker_id).unwrap_or(0)
}

pub(crate) fn is_in_request() -> bool {
    with_exchange(|exchange| exchange.running.is_some()) == Some(true)
}

/// Empty outside a request.
pub(crate) fn request_id() -> String {
    (with_exchange(|exchange| exchange.request_id()).flatten()).unwrap_or_default()
}

/// Counts against this process when the running request ends.
pub(crate) fn note_failure(cause: String) {
    with_running(|request| _ = request.failure.get_or_insert(cause));
}

/// Shows `action` what the engine needs to know to start the running request.
pub(crate) fn with_running_info<T>(action: impl FnOnce(&RequestInfo) -> T) -> T {
    let (boot, encoded) =
        with_exchange(|it| (it.boot, it.encoded())).expect("only a worker takes requests");
    with_info(&Request::decode(&encoded).unwrap_or_default(), boot, action)
}

/// Tells the supervisor how many bytes of PHP's heap are in use, and returns that.
pub(crate) fn report_memory() -> u64 {
    let usage = php_sapi::memory::usage() as u64;
    with_exchange(|exchange| exchange.channel().set_memory(usage));
    usage
}

/// Whether it is the server's own code that runs, in the middle of `with_exchange`.
pub(crate) fn is_busy() -> bool {
    ROLE.with(|role| role.try_borrow_mut().is_err())
}

pub(crate) fn is_script() -> bool {
    ROLE.with_borrow(|role| matches!(role, Role::Script { .. }))
}

pub(crate) fn superglobals_enabled() -> bool {
    ROLE.with_borrow(|role| match role {
        Role::Worker(exchange) => exchange.boot.superglobals,
        Role::Script { superglobals } => *superglobals,
        Role::Starting | Role::Prototype(_) => true,
    })
}

pub(crate) fn log(level: Level, message: String) {
    send_log(LogLine {
        level,
        message,
        request_id: None,
        php_error: None,
    });
}

pub(crate) fn send_log(mut line: LogLine) {
    ROLE.with_borrow_mut(|role| match role {
        Role::Prototype(control) => _ = control.send(&Event::Log(line), &[]),
        Role::Worker(exchange) if !is_forked_by_script() => {
            line.request_id = exchange.request_id();
            exchange.notify(&Notice::Log(line));
        }
        // Not `eprintln!`, which panics if the reader has gone.
        _ => _ = writeln!(std::io::stderr(), "oxphp: {}", line.message),
    });
}

/// Catches an exception that has no caller to go to.
pub(crate) fn log_exception(level: Level, what: &str, stop: Stop) -> Result<()> {
    let text = stop.catch()?.call_method("__toString", &[]);
    let text = text.or_else(|stop| stop.catch().and_then(|_| Value::string("an exception")))?;
    let text = log_text(text.as_bytes().unwrap_or_default());
    log(level, format!("{what} {text}"));
    Ok(())
}
