//! What this process is, and its way to the supervisor.

use std::cell::RefCell;
use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use shm_proto::control::{Boot, Event};
use shm_proto::notice::{Level, LogLine, Notice};
use shm_proto::socket::Socket;

use crate::request::Exchange;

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

/// Set in a process that a script has forked. It must keep off the worker's ring and queue.
static FORKED_BY_SCRIPT: AtomicBool = AtomicBool::new(false);

pub(crate) fn notice_forks() {
    extern "C" fn in_child() {
        FORKED_BY_SCRIPT.store(true, Relaxed);
    }
    // SAFETY: the handler only sets an atomic flag.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

/// A process that a script has forked ends with that script.
pub(crate) fn exit_if_forked_by_script() {
    if is_forked_by_script() {
        exit_at_once(php_sapi::exit_status());
    }
}

pub(crate) fn exit_at_once(code: i32) -> ! {
    // SAFETY: it ends the process. Exit handlers would act on a half-started request, or on state
    // that belongs to the parent.
    unsafe { libc::_exit(code) }
}

pub(crate) fn is_forked_by_script() -> bool {
    FORKED_BY_SCRIPT.load(Relaxed)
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

/// Whether it is the server's own code that runs, in the middle of `with_exchange`.
pub(crate) fn is_busy() -> bool {
    ROLE.with(|role| role.try_borrow_mut().is_err())
}

static BOOT: OnceLock<Boot> = OnceLock::new();

pub(crate) fn set_boot(boot: Boot) -> &'static Boot {
    BOOT.get_or_init(|| boot)
}

/// `None` on the command line.
pub(crate) fn boot() -> Option<&'static Boot> {
    BOOT.get()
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
