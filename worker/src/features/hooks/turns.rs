//! Calls that PHP assumes never overlap, and that therefore take turns.
//!
//! PHP lists a persistent stream before it has connected it, so a second caller would use it too
//! early, or free it as dead. An FTP connection keeps its command and reply in one buffer.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use php_sapi::Bailout;
use php_sapi::extension::Value;
use php_sapi::wrap::{Call, Wrapping};

use crate::scheduler::{self, Line, TaskId, Wait};

const STREAM_CLIENT_PERSISTENT: i64 = 1;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    /// An address, with the port where that is given apart.
    Persistent(Vec<u8>, Option<i64>),
    Object(usize),
}

#[derive(Default)]
struct Turn {
    holder: Cell<Option<TaskId>>,
    line: Line,
}

thread_local! {
    static TURNS: RefCell<BTreeMap<Subject, Rc<Turn>>> = const { RefCell::new(BTreeMap::new()) };
}

pub(super) fn install(functions: &Wrapping) {
    functions.wrap("pfsockopen", &|call| {
        in_turn(call, persistent(call, integer(call, 1)))
    });
    functions.wrap("stream_socket_client", &|call| {
        let flags = integer(call, 4).filter(|flags| flags & STREAM_CLIENT_PERSISTENT != 0);
        in_turn(call, flags.and_then(|_| persistent(call, None)))
    });
    for name in functions.names_starting_with("ftp_") {
        functions.wrap(&name, &|call| {
            in_turn(call, call.passed_object(0).map(Subject::Object))
        });
    }
}

fn integer(call: &Call, index: usize) -> Option<i64> {
    call.passed(index)
        .as_ref()
        .and_then(super::number)
        .map(|number| number as i64)
}

fn persistent(call: &Call, port: Option<i64>) -> Option<Subject> {
    let address = call.passed(0).as_ref().and_then(Value::as_bytes)?.to_vec();
    Some(Subject::Persistent(address, port))
}

fn in_turn(call: &Call, subject: Option<Subject>) -> Result<(), Bailout> {
    let Some(subject) = subject.filter(|_| scheduler::has_tasks()) else {
        return call.proceed();
    };
    let turn = TURNS.with_borrow_mut(|turns| turns.entry(subject.clone()).or_default().clone());
    // An error handler may call again.
    if turn.holder.get() == Some(scheduler::current()) {
        return call.proceed();
    }
    let result = call.answer_or_proceed(|| {
        let is_free = || usize::from(turn.holder.get().is_none());
        let outcome = turn.line.wait_turn(Wait::default(), is_free);
        scheduler::require(outcome, "another task's call on this connection")?;
        turn.holder.set(Some(scheduler::current()));
        Ok(None::<()>)
    });
    if turn.holder.get() == Some(scheduler::current()) {
        turn.holder.set(None);
        turn.line.advance();
    }
    if Rc::strong_count(&turn) == 2 {
        TURNS.with_borrow_mut(|turns| turns.remove(&subject));
    }
    result
}
