//! Decorators: attributes whose hooks run before and after each call of what they annotate.

mod context;
mod depth;
mod hooks;
mod instances;
mod registry;
mod trace;

use php_sapi::extension::{Class, Declarations, EXCEPTION, Result};
use php_sapi::intercept::{self, Interceptor, UserCall};

pub(crate) use instances::{has_instances, release_instances};
pub(crate) use registry::{register_all, registered_names};

static INTERFACE: Class = Class::named(r"OxPHP\Decorator\AttributeInterface");
static DECORATABLE: Class = Class::named(r"OxPHP\Decorator\Decoratable");
static REJECTED: Class = Class::named(r"OxPHP\Decorator\RejectedException");
static STACK_OVERFLOW: Class = Class::named(r"OxPHP\Decorator\StackOverflowException");

fn applies(call: &UserCall) -> bool {
    let mut decorated = false;
    call.visit_attributes(registry::contains, |_| decorated = true);
    decorated || trace::applies(call)
}

fn run(call: &UserCall) -> Result<()> {
    trace::around(call, || hooks::run(call))
}

pub(crate) fn declare(api: &Declarations) {
    context::declare(api);
    trace::declare(api);
    (api.interface(&INTERFACE))
        .abstract_method("before(Context $ctx): void")
        .abstract_method("after(Context $ctx): void")
        .declare();
    api.class(&DECORATABLE).is_final().is_attribute().declare();
    api.exception(&REJECTED, &EXCEPTION);
    api.exception(&STACK_OVERFLOW, &EXCEPTION);
    api.function("oxphp_register_decorator(string $class): bool", |call| {
        registry::register(call.arg(0))
    });
    let interceptor = Interceptor {
        applies,
        run,
        check_class: registry::check_loaded,
    };
    interceptor.install(api);
    intercept::arm(trace::is_enabled());
}

/// The engine's request has ended, and taken the classes with it.
pub(crate) fn forget_values() {
    registry::clear();
    intercept::arm(trace::is_enabled());
    instances::forget();
}
