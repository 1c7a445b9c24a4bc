//! This process's state, and the engine's view of it.

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use php_sapi::guard::Ending;
use php_sapi::throwable::Throwable;
use php_sapi::wrap::Wrapping;
use php_sapi::{
    Failure, FatalError, Flow, Head, Host, Interruption, LogEntry, Severity, Variables,
};
use shm_proto::control::{Boot, Event, Socket};
use shm_proto::notice::{Level, LogLine, Notice, PhpError, log_text};

use crate::request::{Exchange, Starved};
use crate::scheduler::{self, Outcome, Wait};
use crate::{coroutine, resident};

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

fn send_log(mut line: LogLine) {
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

pub(crate) struct Server;

thread_local! {
    static STREAM_FLUSH: Cell<bool> = const { Cell::new(false) };
}

/// Marks the next flush as a call of our own API, whose wait lets other requests in.
pub(crate) fn announce_stream_flush(announced: bool) {
    STREAM_FLUSH.set(announced);
}

/// Repeats `send`, with a wait for the client whenever that lags too far behind.
fn send_when_granted(
    admits: bool,
    mut send: impl FnMut(&mut Exchange) -> Result<Flow, Starved>,
) -> Flow {
    loop {
        let starved = match with_exchange(&mut send) {
            None => return Flow::Continue,
            Some(Ok(flow)) => return flow,
            Some(Err(starved)) => starved,
        };
        let wait = Wait {
            grant: Some(starved),
            admits,
            ..Wait::default()
        };
        let granted = || with_exchange(|exchange| exchange.is_granted(starved)) != Some(false);
        if scheduler::wait_until(wait, granted) != Outcome::Done {
            with_exchange(Exchange::break_response);
        }
    }
}

/// Also for the command line.
pub(crate) fn wrap_functions(functions: &Wrapping) {
    scheduler::install(functions);
    crate::hooks::install(functions);
    resident::install(functions);
    crate::snapshot::install(functions);
    crate::claims::install(functions);
}

impl Host for Server {
    fn started(&self, functions: &Wrapping) {
        wrap_functions(functions);
        crate::apm::install(functions);
        crate::profiler::install(functions);
    }

    fn script_ended(&self, ending: Ending) {
        if ending == Ending::Returned && crate::tasks::is_async_process() {
            php_sapi::guard::run(|| _ = resident::serve_tasks());
        }
        coroutine::end_script(ending);
        crate::shared::destroy_idle_resources();
    }

    fn read_body(&self, offset: u64, into: &mut [u8]) -> usize {
        // A task's body is the task, and no input of its own.
        with_exchange(|exchange| {
            (!crate::tasks::is_async_process()).then(|| exchange.read_body(offset, into))
        })
        .flatten()
        .unwrap_or(0)
    }

    fn variables(&self, variables: &mut Variables) {
        with_exchange(|exchange| exchange.variables(variables));
    }

    fn head(&self, head: Head) {
        if let Some(Err(problem)) = with_exchange(|exchange| exchange.set_head(head)) {
            log(Level::Error, problem);
        }
    }

    fn write(&self, mut data: &[u8]) -> Flow {
        send_when_granted(false, |exchange| exchange.write(&mut data))
    }

    fn flush(&self) -> Flow {
        send_when_granted(STREAM_FLUSH.take(), Exchange::flush)
    }

    fn fatal_error(&self, error: FatalError) {
        coroutine::note_fatal_error(&error);
        resident::note_fatal_error(&error);
        crate::shared::note_fatal_error();
        crate::apm::errors::note_fatal(&error);
        crate::profiler::note_fatal_error();
    }

    fn exception_escaped(&self, exception: Throwable) {
        crate::apm::errors::note_escaped(exception);
    }

    fn failed(&self, failure: Failure) {
        with_exchange(|exchange| exchange.fail(failure));
    }

    fn time_limit(&self, seconds: u64) {
        with_exchange(|exchange| exchange.restart_time_limit(seconds));
    }

    fn take_interruption(&self) -> Option<Interruption> {
        scheduler::take_interruption()
    }

    fn log(&self, entry: LogEntry) {
        send_log(LogLine {
            level: match entry.severity {
                Severity::Notice => Level::Info,
                Severity::Warning => Level::Warn,
                Severity::Error => Level::Error,
            },
            message: log_text(entry.message),
            request_id: None,
            php_error: entry.error.map(|error| PhpError {
                kind: error.kind.into(),
                file: log_text(error.file),
                line: error.line,
            }),
        });
    }
}
