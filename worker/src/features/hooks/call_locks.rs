//! Calls that PHP assumes never overlap, and that therefore take turns.
//!
//! PHP lists a persistent stream before it has connected it, so a second caller would use it too
//! early, or free it as dead. An FTP connection keeps its command and reply in one buffer.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use php_sapi::Bailout;
use php_sapi::connection::ObjectId;
use php_sapi::wrap::{WrappedCall, Wrapping};

use crate::scheduler::{self, FiberId, Wait, WaitQueue};

const STREAM_CLIENT_PERSISTENT: i64 = 1;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    /// An address, with the port where that is given apart.
    Persistent(Vec<u8>, Option<i64>),
    Object(usize),
}

#[derive(Default)]
struct CallLock {
    holder: Cell<Option<FiberId>>,
    queue: WaitQueue,
}

thread_local! {
    static LOCKS: RefCell<BTreeMap<Subject, Rc<CallLock>>> = const { RefCell::new(BTreeMap::new()) };
}

pub(super) fn install(functions: &Wrapping) {
    functions.wrap("pfsockopen", |call| {
        with_lock(call, persistent(call, integer(call, 1)))
    });
    functions.wrap("stream_socket_client", |call| {
        let flags = integer(call, 4).filter(|flags| flags & STREAM_CLIENT_PERSISTENT != 0);
        with_lock(call, flags.and_then(|_| persistent(call, None)))
    });
    for name in functions.names_starting_with("ftp_") {
        functions.wrap(&name, |call| {
            let object = call.argument(0).and_then(ObjectId::of);
            with_lock(call, object.map(|id| Subject::Object(id.address())))
        });
    }
}

fn integer(call: &WrappedCall, index: usize) -> Option<i64> {
    super::number(call.argument(index)?).map(|number| number as i64)
}

fn persistent(call: &WrappedCall, port: Option<i64>) -> Option<Subject> {
    Some(Subject::Persistent(call.text_argument(0)?.to_vec(), port))
}

fn with_lock(call: &WrappedCall, subject: Option<Subject>) -> Result<(), Bailout> {
    let Some(subject) = subject.filter(|_| scheduler::has_fibers()) else {
        return call.proceed();
    };
    let lock = LOCKS.with_borrow_mut(|locks| locks.entry(subject.clone()).or_default().clone());
    // An error handler may call again.
    if lock.holder.get() == Some(scheduler::current()) {
        return call.proceed();
    }
    let result = call.answer_or_proceed(|| {
        let is_free = || usize::from(lock.holder.get().is_none());
        let outcome = lock.queue.wait_turn(Wait::default(), is_free);
        scheduler::require(outcome, "another task's call on this connection")?;
        lock.holder.set(Some(scheduler::current()));
        Ok(None::<()>)
    });
    if lock.holder.get() == Some(scheduler::current()) {
        lock.holder.set(None);
        lock.queue.advance();
    }
    if Rc::strong_count(&lock) == 2 {
        LOCKS.with_borrow_mut(|locks| locks.remove(&subject));
    }
    result
}
