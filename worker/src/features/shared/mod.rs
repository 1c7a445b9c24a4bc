//! `OxPHP\Shared\*`: PHP's handles on the heap in [`shm_proto::shared`], and the one way in which a
//! PHP value passes from one process to another.

mod atomics;
mod channel;
pub(crate) mod exceptions;
mod handle;
mod iterable;
mod lock;
mod map;
mod mutex;
mod once;
mod pool;
mod process;
mod registry;
pub(crate) mod transit;
mod value;
mod waiting;

use php_sapi::extension::Declarations;

pub(crate) use lock::release_fiber;
pub(crate) use pool::{destroy_idle_resources, is_tending_due, note_fatal_error, tend};
pub(crate) use process::{
    Membership, after_request, attach, create, millis_between_patrols, patrol, pin,
};
pub(crate) use waiting::answer_bell;

pub(crate) fn declare(api: &Declarations) {
    api.reserved_interface(&handle::SHAREABLE);
    exceptions::declare_async_base(api);
    if process::settings().enabled {
        exceptions::declare(api);
        atomics::declare(api);
        map::declare(api);
        channel::declare(api);
        mutex::declare(api);
        once::declare(api);
        pool::declare(api);
        registry::declare(api);
    }
}
