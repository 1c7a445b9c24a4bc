//! `OxPHP\Decorator\Context`: what the hooks learn of a call.

use std::cell::OnceCell;

use php_sapi::extension::{Array, Class, Declarations, Result, State, Tracer, Value};
use php_sapi::intercept::{Arguments, UserCall};

use crate::channel::{request_id, with_exchange};

static CONTEXT: Class = Class::named(r"OxPHP\Decorator\Context");

#[derive(Default)]
struct Details {
    arguments: Arguments,
    /// For a context that a hook has kept beyond the call.
    kept_arguments: OnceCell<Array>,
    result: OnceCell<Value>,
}

impl State for Details {
    fn trace(&self, tracer: &mut Tracer) {
        let arguments = self.kept_arguments.get().map(Array::as_value);
        (arguments.into_iter().chain(self.result.get())).for_each(|value| tracer.visit(value));
    }
}

pub(super) struct Context(Value);

impl Context {
    pub(super) fn during<T>(call: &UserCall, action: impl FnOnce(&Self) -> T) -> Result<T> {
        let context = Self::new(call)?;
        let details = context.details();
        call.lend_arguments(&details.arguments, || {
            let outcome = action(&context);
            if context.0.is_shared() {
                let list = details.arguments.list()?.unwrap_or_default();
                let _ = details.kept_arguments.set(list);
            }
            Ok(outcome)
        })
    }

    fn new(call: &UserCall) -> Result<Self> {
        let object = CONTEXT.instance(Details::default())?;
        let class = call.class();
        let (class, method, function): (&[u8], &[u8], &[u8]) = match &class {
            Some(class) => (class.name(), call.name(), b""),
            None => (b"", b"", call.name()),
        };
        object.init_property("target", call.target())?;
        object.init_property("class", class)?;
        object.init_property("method", method)?;
        object.init_property("function", function)?;
        object.init_property("objectId", i64::from(call.object_id()))?;
        object.init_property("requestId", request_id())?;
        let trace_id = with_exchange(|exchange| exchange.trace_id()).flatten();
        object.init_property("traceId", trace_id.unwrap_or_default())?;
        Ok(Self(object))
    }

    fn details(&self) -> &Details {
        self.0.state().expect("`new` has set it")
    }

    pub(super) fn as_argument(&self) -> &[Value] {
        std::slice::from_ref(&self.0)
    }

    pub(super) fn set_result(&self, result: Value) {
        let _ = self.details().result.set(result);
    }
}

pub(super) fn declare(api: &Declarations) {
    (api.class(&CONTEXT).is_final().with_state())
        .readonly_string("target")
        .readonly_string("class")
        .readonly_string("method")
        .readonly_string("function")
        .readonly_int("objectId")
        .readonly_string("requestId")
        .readonly_string("traceId")
        .method("getParams(): array", |call| {
            let details = call.state::<Details>()?;
            let kept = || details.kept_arguments.get().cloned().unwrap_or_default();
            Ok(details.arguments.list()?.unwrap_or_else(kept))
        })
        .method("getResult(): mixed", |call| {
            Ok(call.state::<Details>()?.result.get().cloned())
        })
        .method("hasResult(): bool", |call| {
            Ok(call.state::<Details>()?.result.get().is_some())
        })
        .declare();
}
