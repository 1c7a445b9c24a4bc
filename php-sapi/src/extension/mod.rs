//! Declares PHP functions and classes whose bodies are Rust.
//!
//! A declaration is a signature as PHP would write it, and a closure:
//!
//! ```ignore
//! static TALLY: Class = Class::named(r"Acme\Tally");
//! static FULL: Class = Class::named(r"Acme\FullException");
//!
//! struct Tally(Cell<i64>);
//! impl State for Tally {}
//!
//! fn declare(api: &Declarations) {
//!     api.function("acme_twice(float $n = 1): float", |call| Ok(call.arg::<f64>(0) * 2.0));
//!     api.exception(&FULL, &RUNTIME_EXCEPTION);
//!     (api.class(&TALLY).is_final().with_state())
//!         .constant("MOST", "10")
//!         .method("__construct(int $start = self::MOST)", |call| {
//!             call.construct(Tally(Cell::new(call.arg(0))))
//!         })
//!         .method("apply(callable $step, mixed ...$more): int", |call| {
//!             let tally = call.state::<Tally>()?;
//!             let step = call.arg::<&Value>(0).call(call.rest())?;
//!             let step = step.as_int().ok_or_else(|| FULL.throw("no number"))?;
//!             Ok(tally.0.replace(step))
//!         })
//!         .declare();
//! }
//! ```
//!
//! **Signatures.** Modifiers come first (`protected static make(): static`). A class name is
//! relative to the namespace of what is declared, unless it starts with `\`. A default is `null`,
//! a boolean, a number, a `'string'`, `[]` or a class constant. Before a body runs, its arguments
//! have been counted, checked and coerced as for any built-in function and the defaults filled in,
//! so [`Call::arg`] cannot fail. Nothing checks the result against the return type. A parameter
//! marked `unchecked` reaches the body as it was passed, or as null if it was not.
//!
//! **Errors.** Whatever allocates or runs PHP returns a [`Result`]. `Err` means that an exception
//! or a fatal error is on its way, and the body hands it on with `?`. A fatal error is caught at
//! the call that raised it and raised again once the body has returned, so a body may own anything.
//! Make any other engine call that can bail out through `guarded`.
//!
//! **Fibers.** Nothing here is held per thread during a call, so a body may park. Other code runs
//! whenever it parks, calls PHP, allocates (an error handler) or drops a [`Value`] (a destructor):
//! hold no `RefCell` borrow then. A fatal error in such a destructor shows at the next step that
//! can fail, so call [`check`] between a drop and a park.
//!
//! **State.** An object of a class `with_state` holds one [`State`], set by [`Call::construct`] or
//! [`Class::instance`]. It cannot be serialized, nor cloned unless its class has a `__clone`. A
//! final class without a constructor refuses `new`. Any other class can be extended from PHP.
//!
//! **Lifetimes.** Values live on PHP's heap, which is emptied when the engine's request ends. One
//! kept outside an object must be dropped before that, under [`contain`] if no call is running, or
//! be forgotten in [`Extension::after_request`].

mod array;
mod call;
mod class;
mod convert;
mod declare;
mod enums;
mod property;
mod signature;
mod state;
mod stop;
mod value;

pub use array::{Array, Key, Slot};
pub use call::{Call, call_site, included_files};
pub use class::{
    Class, ERROR, EXCEPTION, LOGIC_EXCEPTION, RUNTIME_EXCEPTION, TYPE_ERROR, VALUE_ERROR,
};
pub use convert::{FromValue, IntoValue};
pub use declare::{ClassDraft, Declarations, Extension};
pub use enums::Enum;
pub use state::{State, Tracer};
pub use stop::{Result, Stop, caught, check, contain};
pub(crate) use stop::{guarded, unless_thrown};
pub use value::Value;
