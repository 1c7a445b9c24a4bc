//! The engine's host in a server: the running request, and the supervisor's log.

use std::ffi::CStr;
use std::os::fd::OwnedFd;

use nix::errno::Errno;
use php_sapi::{Failure, Flow, Head, Host, LogEntry, Runtime, Severity, TimeLimit, Variables};
use shm_proto::notice::{Level, LogLine, PhpError, log_text};

use crate::channel::{Blocked, Exchange, log, send_log, with_exchange};
use crate::lifecycle::Lifecycle;
use crate::modes::callbacks::AllModes;
use crate::scheduler::{self, Outcome, Wait};
use crate::{api, config};

pub(crate) struct ServerHost;

/// Repeats `send`, with a wait for the client whenever that lags too far behind.
fn send_when_granted(
    admits: bool,
    mut send: impl FnMut(&mut Exchange) -> Result<Flow, Blocked>,
) -> Flow {
    loop {
        let blocked = match with_exchange(&mut send) {
            None => return Flow::Continue,
            Some(Ok(flow)) => return flow,
            Some(Err(blocked)) => blocked,
        };
        let wait = Wait {
            grant: Some(blocked),
            admits,
            ..Wait::default()
        };
        let granted = || with_exchange(|exchange| exchange.is_granted(blocked)) != Some(false);
        if scheduler::wait_until(wait, granted) != Outcome::Done {
            with_exchange(Exchange::break_response);
        }
    }
}

impl Host for ServerHost {
    fn runtime(&self) -> &dyn Runtime {
        &Lifecycle(AllModes)
    }

    fn open_script(&self, path: &CStr) -> Result<OwnedFd, Errno> {
        shm_proto::routed::open(path)
    }

    fn read_body(&self, offset: u64, into: &mut [u8]) -> usize {
        // A task's body is the task, and no input of its own.
        with_exchange(|exchange| {
            (!config::is_async_process()).then(|| exchange.read_body(offset, into))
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
        send_when_granted(api::take_stream_flush(), Exchange::flush)
    }

    fn failed(&self, failure: Failure) {
        with_exchange(|exchange| exchange.fail(failure));
    }

    fn time_limit(&self, limit: TimeLimit) {
        with_exchange(|exchange| exchange.restart_time_limit(limit));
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
