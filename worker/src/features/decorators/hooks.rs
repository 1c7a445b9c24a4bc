//! One decorated call. Each decorator is a `before(); try { … } finally { after(); }`.

use php_sapi::extension::{Result, Stop, Value};
use php_sapi::intercept::{Unwinding, UserCall};

use super::context::Context;
use super::depth::{MAX_DEPTH, Nesting};
use super::{STACK_OVERFLOW, instances, registry};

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

pub(super) fn run(call: &UserCall) -> Result<()> {
    let mut attributes = Vec::new();
    call.visit_attributes(registry::contains, |attribute| attributes.push(attribute));
    if attributes.is_empty() {
        return call.proceed().map(drop);
    }
    if !Nesting::Decorated.has_room() {
        let reason = format!("(): more than {MAX_DEPTH} decorated calls are nested");
        return Err(STACK_OVERFLOW.throw([&call.target(), reason.as_bytes()].concat()));
    }
    let _level = Nesting::Decorated.enter();
    let decorators: Vec<_> = (attributes.iter().map(instances::get)).collect::<Result<_>>()?;
    Context::during(call, |context| run_hooks(call, &decorators, context))??.raise()
}

fn run_hooks(call: &UserCall, decorators: &[Value], context: &Context) -> Result<Pending> {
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
