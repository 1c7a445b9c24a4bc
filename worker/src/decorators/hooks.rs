//! One decorated call. Each decorator is a `before(); try { … } finally { after(); }`.

use std::cell::RefCell;
use std::collections::BTreeMap;

use php_sapi::extension::{Result, Stop, Value};
use php_sapi::intercept::{Call, Unwinding};

use super::context::Context;
use super::{STACK_OVERFLOW, instances, registry};
use crate::scheduler::{self, TaskId};

/// Each level takes room on the native stack, which a coroutine has little of.
const MAX_DEPTH: usize = 256;

thread_local! {
    static DEPTHS: RefCell<BTreeMap<TaskId, usize>> = const { RefCell::new(BTreeMap::new()) };
}

fn depth() -> usize {
    DEPTHS.with_borrow(|depths| depths.get(&scheduler::current()).copied().unwrap_or(0))
}

/// Counts one level of nesting. It is dropped after a fatal error too.
struct Level(TaskId);

impl Level {
    fn enter() -> Self {
        let task = scheduler::current();
        DEPTHS.with_borrow_mut(|depths| *depths.entry(task).or_default() += 1);
        Self(task)
    }
}

impl Drop for Level {
    fn drop(&mut self) {
        DEPTHS.with_borrow_mut(|depths| match depths.get_mut(&self.0) {
            Some(depth) if *depth > 1 => *depth -= 1,
            _ => _ = depths.remove(&self.0),
        });
    }
}

/// What is on its way to the caller, set aside so that hooks can run.
#[derive(Default)]
struct Pending {
    exceptions: Vec<Value>,
    unwinding: Option<Unwinding>,
}

impl Pending {
    /// Hands on `exit` and fatal errors, which run no `finally` block either.
    fn set_aside(&mut self, stop: Stop) -> Result<()> {
        match Unwinding::suspend(stop) {
            Some(unwinding) => self.unwinding = Some(unwinding),
            None => self.exceptions.push(stop.catch()?),
        }
        Ok(())
    }

    /// The engine makes each exception the `previous` of the next.
    fn raise(self) -> Result<()> {
        let stop = match self.unwinding {
            Some(unwinding) => Some(unwinding.resume()),
            None => (self.exceptions.iter()).fold(None, |_, exception| Some(exception.throw())),
        };
        stop.map_or(Ok(()), Err)
    }
}

pub(super) fn run(call: &Call) -> Result<()> {
    let mut attributes = Vec::new();
    call.visit_attributes(registry::contains, |attribute| attributes.push(attribute));
    if attributes.is_empty() {
        return call.proceed().map(drop);
    }
    if depth() >= MAX_DEPTH {
        let reason = format!("(): more than {MAX_DEPTH} decorated calls are nested");
        return Err(STACK_OVERFLOW.throw([&call.target(), reason.as_bytes()].concat()));
    }
    let _level = Level::enter();
    let decorators: Vec<_> = (attributes.iter().map(instances::get)).collect::<Result<_>>()?;
    Context::during(call, |context| run_hooks(call, &decorators, context))??.raise()
}

fn run_hooks(call: &Call, decorators: &[Value], context: &Context) -> Result<Pending> {
    let hook = |decorator: &Value, name| decorator.call_method(name, context.as_argument());
    let (mut entered, mut pending) = (0, Pending::default());
    (decorators.iter())
        .try_for_each(|decorator| hook(decorator, "before").map(|_| entered += 1))
        .and_then(|()| call.proceed())
        .map(|result| context.set_result(result))
        .or_else(|stop| pending.set_aside(stop))?;
    for decorator in decorators[..entered].iter().rev() {
        (hook(decorator, "after").map(drop)).or_else(|stop| pending.set_aside(stop))?;
    }
    Ok(pending)
}
