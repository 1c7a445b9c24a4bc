//! Runs a task's closure in an async process, and turns its outcome into a report.

use std::cell::{Cell, RefCell};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use php_sapi::closure::adoption::{self, Adoption};
use php_sapi::closure::sources::Source;
use php_sapi::closure::{self, Parts};
use php_sapi::extension::{Result, Stop, Value};
use php_sapi::guard::Ending;

use rustc_hash::FxHashMap;
use shm_proto::tasks::{Dispatch, MAX_BYTES, Report};

use super::exceptions::ASYNC_EXCEPTION;
use super::values::{self, SharedRefs};

use crate::channel::{with_exchange, with_running};
use crate::features::shared::transit;
use crate::features::{decorators, recycling};
use crate::scheduler::{self, FiberId};

thread_local! {
    /// The included files of each running task's dispatcher.
    static SOURCES: RefCell<FxHashMap<FiberId, Vec<u8>>> = RefCell::default();
}

/// A task that dispatches one of its own hands on the files that it was given.
pub(super) fn inherited_sources() -> Vec<u8> {
    SOURCES.with_borrow(|all| all.get(&scheduler::scope()).cloned().unwrap_or_default())
}

pub(crate) struct Execution<'a> {
    task: &'a Dispatch<'a>,
    /// While it is set, a fatal error means that a name is taken by an earlier task's code.
    may_decline: Cell<bool>,
    outcome: Option<(Report, Vec<u8>)>,
}

impl<'a> Execution<'a> {
    pub(crate) fn begin(task: &'a Dispatch<'a>) -> Self {
        SOURCES.with_borrow_mut(|all| all.insert(scheduler::current(), task.sources.into()));
        Self {
            task,
            may_decline: Cell::new(false),
            outcome: None,
        }
    }

    /// Call it under a guard.
    pub(crate) fn run(&mut self) {
        self.outcome = perform(self.task, &self.may_decline).or_else(describe).ok();
    }

    /// `ending` is that of `run`.
    pub(crate) fn end(self, ending: Ending) -> (Report, Vec<u8>) {
        let (task, may_decline, outcome) = (self.task, self.may_decline, self.outcome);
        SOURCES.with_borrow_mut(|all| all.remove(&scheduler::current()));

        let fatal = with_running(|request| match may_decline.get() {
            true => request.failure.take(),
            false => request.failure.clone(),
        });
        let (report, body) = outcome.unwrap_or_else(|| match (ending, fatal.flatten()) {
            _ if may_decline.get() => (Report::Declined, Vec::new()),
            (Ending::BailedOut, Some(cause)) => failed(&[b"fatal error: ", cause.as_bytes()]),
            (Ending::BailedOut, None) => failed(&[b"fatal error"]),
            _ => failed(&[b"it called exit()"]),
        });
        match report {
            Report::Declined => recycling::schedule_exit(),
            _ => SharedRefs::of(task.values).discard(),
        }
        (report, body)
    }
}

fn failed(cause: &[&[u8]]) -> (Report, Vec<u8>) {
    let mut message = [b"Async task failed: ", &cause.concat()[..]].concat();
    message.truncate(MAX_BYTES);
    (Report::Failed, message)
}

/// Hands on `exit` and fatal errors.
fn describe(stop: Stop) -> Result<(Report, Vec<u8>)> {
    let exception = stop.catch()?;
    let message = exception.call_method("getMessage", &[])?;
    let message = message.as_bytes().unwrap_or_default();
    let class = exception.class_name().unwrap_or_default();
    Ok(failed(&[b"[", class, b"] ", message]))
}

fn perform(task: &Dispatch, may_decline: &Cell<bool>) -> Result<(Report, Vec<u8>)> {
    // Only a member of the heap can let go of what a task that fails early was given.
    transit::identity()?;
    // A new process would do no better than one that has run nothing.
    may_decline.set(with_exchange(|exchange| exchange.requests_taken) > Some(1));
    for source in Source::list(task.sources) {
        let is_on_disk = || {
            std::fs::read(OsStr::from_bytes(source.path)).is_ok_and(|text| source.has_text(&text))
        };
        match adoption::adopt(source)? {
            Adoption::NameTaken if may_decline.get() => return Ok((Report::Declined, Vec::new())),
            Adoption::OtherVersion if may_decline.get() && is_on_disk() => {
                return Ok((Report::Declined, Vec::new()));
            }
            Adoption::OtherVersion => {
                may_decline.set(false);
                return Err(adoption::changed(source.path, &ASYNC_EXCEPTION));
            }
            Adoption::Done | Adoption::NameTaken => {}
        }
    }
    may_decline.set(false);
    decorators::register_all(task.decorators, &ASYNC_EXCEPTION)?;
    let (captures, arguments) = values::unpack_input(task.values)?;
    let parts = Parts {
        code: task.code.into(),
        captures,
    };
    let closure = closure::put_together(&parts, &ASYNC_EXCEPTION)?;
    drop(parts);
    let mut result = closure.call(&arguments)?;
    if with_exchange(|exchange| exchange.is_unwanted()) == Some(true) {
        // Its shared objects would be kept until the dispatcher next reads its socket.
        result = Value::null();
    }
    values::pack_result(&result, task.recipient).map(|packed| (Report::Returned, packed))
}
