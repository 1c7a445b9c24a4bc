//! What the engine needs of the program that embeds it.

use std::ffi::CStr;
use std::os::fd::OwnedFd;

use nix::errno::Errno;

use crate::Variables;
use crate::guard::Ending;
use crate::throwable::Throwable;
use crate::wrap::Wrapping;

/// Where a script's input comes from and its output goes. No method may call back into the engine,
/// but `write` and `flush` may park their fiber.
pub trait Host {
    fn runtime(&self) -> &dyn Runtime;

    /// Opens a request's script, if OPcache does not hold it. The command line has no request.
    fn open_script(&self, _path: &CStr) -> Result<OwnedFd, Errno> {
        Err(Errno::ENOENT)
    }

    /// Fills `into`, except at the end of the body.
    fn read_body(&self, _offset: u64, _into: &mut [u8]) -> usize {
        0
    }

    /// Lists the request's `$_SERVER` entries. With none, the environment is left out as well.
    fn variables(&self, variables: &mut Variables);

    /// Called once per request, before any `write`.
    fn head(&self, _head: Head) {}

    fn write(&self, data: &[u8]) -> Flow;

    fn flush(&self) -> Flow {
        Flow::Continue
    }

    /// The script is about to end with a fatal error.
    fn failed(&self, _failure: Failure) {}

    /// The limit starts anew. On the command line, PHP's own timer does this job.
    fn time_limit(&self, _limit: TimeLimit) {}

    fn log(&self, entry: LogEntry);
}

/// What lives beside the scripts in this process, whatever their host. Unless it says otherwise, no
/// method may call back into the engine.
pub trait Runtime {
    /// The extensions are loaded, and no script has been compiled yet.
    fn started(&self, _functions: &Wrapping) {}

    /// Before the shutdown functions. This one may run PHP code, under a guard.
    fn script_ended(&self, _ending: Ending) {}

    /// Before the script's exception handler or the fatal error. See [`crate::throwable::watch_escapes`].
    fn exception_escaped(&self, _exception: Throwable) {}

    fn fatal_error(&self, _error: FatalError) {}

    /// Why the script must end now, if it must. Asked after `request_attention`.
    fn take_interruption(&self) -> Option<Interruption> {
        None
    }
}

#[derive(Clone, Copy)]
pub struct TimeLimit {
    /// 0 lifts the limit.
    pub seconds: u64,
    /// It has been set for this script, and is not just what php.ini gives to all.
    pub is_own: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interruption {
    /// PHP's own fatal error for `max_execution_time`.
    Timeout,
    /// The like for `REQUEST_TIMEOUT_SECONDS`.
    Overdue,
    /// The fatal error `Request cancelled (shutdown)`.
    Cancelled,
    /// As a fatal error, but with nothing to report: another coroutine has had one.
    Abandoned,
}

pub struct FatalError<'a> {
    /// False for an uncaught exception and for an [`Interruption`].
    pub failure: bool,
    /// It reports an exception, or a syntax error.
    pub uncaught: bool,
    /// The name of PHP's constant, such as `E_ERROR`.
    pub kind: &'static str,
    pub file: &'a [u8],
    pub line: u32,
    pub message: &'a [u8],
}

/// What becomes of the script after it has written or flushed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Continue,
    /// Nobody receives the output. The engine decides when that ends the script.
    ClientGone,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    /// The status is still the script's to choose.
    FatalBeforeHead,
    Fatal,
    Timeout,
}

pub struct Head<'a, 'b> {
    pub status: i32,
    /// What the script passed to `header('HTTP/…')`.
    pub status_line: Option<&'a [u8]>,
    /// Whole `Name: value` lines.
    pub lines: &'b mut dyn Iterator<Item = &'a [u8]>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Severity {
    Notice,
    Warning,
    Error,
}

pub struct LogEntry<'a> {
    pub severity: Severity,
    pub message: &'a [u8],
    /// Absent for `error_log()`.
    pub error: Option<ScriptError<'a>>,
}

pub struct ScriptError<'a> {
    /// The name of PHP's constant, such as `E_WARNING`.
    pub kind: &'static str,
    pub file: &'a [u8],
    pub line: u32,
}
