//! `OxPHP\Server\ServerEventHook`: listeners for the start and the end of a worker.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use php_sapi::extension::{
    Array, Class, Declarations, IntoValue, LOGIC_EXCEPTION, Result, VALUE_ERROR, Value, caught,
};

use super::tree;
use crate::channel::worker_id;
use crate::config;
use crate::scheduler::{self, current};

static HOOK: Class = Class::named(r"OxPHP\Server\ServerEventHook");

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Event {
    AppInitialized,
    WorkerStart,
    WorkerStop,
}

const EVENTS: [(&str, Event); 3] = [
    ("AppInitialized", Event::AppInitialized),
    ("workerStart", Event::WorkerStart),
    ("workerStop", Event::WorkerStop),
];

type Callback = Box<dyn FnOnce() -> Result<()>>;

thread_local! {
    static LISTENERS: RefCell<[VecDeque<Callback>; 3]> = RefCell::default();
    static LAST_PASSED: Cell<Option<Event>> = const { Cell::new(None) };
}

/// Whether a listener added now would still be called later.
pub(crate) fn is_ahead(event: Event) -> bool {
    config::is_resident() && LAST_PASSED.get() < Some(event)
}

/// The event must be ahead.
pub(crate) fn listen(event: Event, listener: impl FnOnce() -> Result<()> + 'static) {
    LISTENERS.with_borrow_mut(|all| all[event as usize].push_back(Box::new(listener)));
}

/// Runs it as a coroutine and waits for that, but not for its children. Its exception is thrown here.
fn call(listener: Callback) -> Result<()> {
    let (outcome, caller) = (Rc::new(RefCell::new(None)), current());
    let report = outcome.clone();
    tree::spawn(move || {
        let thrown = caught(listener()).map(|outcome| outcome.err());
        let ending = thrown.as_ref().map(drop).map_err(|stop| *stop);
        report.replace(Some(thrown.ok().flatten()));
        scheduler::wake(caller);
        ending
    })?;
    scheduler::require(scheduler::join(|| outcome.borrow().is_some()), "a listener")?;
    let thrown: Option<Value> = outcome.take().flatten();
    thrown.map_or(Ok(()), |exception| Err(exception.throw()))
}

fn fire(event: Event) -> Result<()> {
    while let Some(listener) = LISTENERS.with_borrow_mut(|all| all[event as usize].pop_front()) {
        call(listener)?;
    }
    LAST_PASSED.set(Some(event));
    Ok(())
}

pub(crate) fn start() -> Result<()> {
    fire(Event::AppInitialized).and_then(|()| fire(Event::WorkerStart))
}

/// Does nothing unless the worker has started, and not stopped yet.
pub(crate) fn stop() -> Result<()> {
    match LAST_PASSED.get() {
        Some(Event::WorkerStart) => fire(Event::WorkerStop),
        _ => Ok(()),
    }
}

pub(super) fn clear() {
    if config::is_resident() {
        LAST_PASSED.set(Some(Event::WorkerStop));
        drop(LISTENERS.take());
    }
}

fn add(name: &[u8], callback: &Value) -> Result<()> {
    let known = EVENTS
        .iter()
        .find(|(known, _)| known.as_bytes().eq_ignore_ascii_case(name));
    let &(name, event) = known.ok_or_else(|| {
        let name = String::from_utf8_lossy(name);
        VALUE_ERROR.throw(format!(
            "Unknown event \"{name}\": expected AppInitialized, workerStart or workerStop"
        ))
    })?;
    let callback = callback.to_closure()?;
    let listener = move || {
        let worker = Value::string(r"OxPHP\Server\Worker::current")?.call(&[])?;
        let id = worker_id() as i64;
        callback.call(&[worker, id.into_value()?]).map(drop)
    };
    if is_ahead(event) {
        listen(event, listener);
    } else if config::is_resident() {
        return Err(LOGIC_EXCEPTION.throw(format!("The event {name} has already passed")));
    } else if event != Event::WorkerStop {
        call(Box::new(listener))?;
    }
    Ok(())
}

pub(super) fn declare(api: &Declarations) {
    (api.class(&HOOK).is_final())
        .method(
            "static addEvent(string $event, callable $callback): void",
            |call| add(call.arg(0), call.arg(1)),
        )
        .method("static addEvents(array $events): void", |call| {
            (call.arg::<&Array>(0).iter())
                .try_for_each(|(name, callback)| add(name.as_bytes().unwrap_or_default(), callback))
        })
        .declare();
}
