//! The exception classes.

use php_sapi::extension::{Class, Declarations, EXCEPTION, Stop};
use shm_proto::shared::Refusal;

/// Declared even if shared state is off.
pub(crate) static ASYNC: Class = Class::named(r"OxPHP\Async\AsyncException");

macro_rules! exceptions {
    ($($name:ident: $class:literal extends $parent:ident;)*) => {
        $(pub(super) static $name: Class = Class::named(concat!(r"OxPHP\Shared\", $class));)*

        pub(super) fn declare(api: &Declarations) {
            $(api.exception(&$name, &$parent);)*
        }
    };
}

exceptions! {
    SHARED: "SharedException" extends EXCEPTION;
    TYPE: "TypeException" extends SHARED;
    CYCLE: "CycleException" extends TYPE;
    CAPACITY: "CapacityException" extends SHARED;
    VALUE_TOO_LARGE: "ValueTooLargeException" extends SHARED;
    STALE_HANDLE: "StaleHandleException" extends SHARED;
    UNINITIALIZED: "UninitializedException" extends SHARED;
    INVALID_ORDERING: "InvalidOrderingException" extends SHARED;
    POISONED: "PoisonedException" extends SHARED;
    CORRUPTED_MUTEX: "CorruptedMutexException" extends SHARED;
    CLOSED: "ClosedException" extends SHARED;
    CONTENTION: "ContentionException" extends ASYNC;
    OPERATION_TIMEOUT: "OperationTimeoutException" extends ASYNC;
    DEADLOCK: "DeadlockException" extends ASYNC;
}

pub(super) fn declare_async_base(api: &Declarations) {
    api.exception(&ASYNC, &EXCEPTION);
}

#[cold]
pub(super) fn throw(refusal: Refusal) -> Stop {
    let class = match refusal {
        Refusal::Stale => &STALE_HANDLE,
        Refusal::Entries(_)
        | Refusal::Bytes(_)
        | Refusal::Keys(_)
        | Refusal::ChannelCapacity(_) => &CAPACITY,
        Refusal::Cycle { .. } | Refusal::SearchBounds { .. } => &CYCLE,
        Refusal::Stopping => &SHARED,
    };
    class.throw(refusal.to_string())
}
