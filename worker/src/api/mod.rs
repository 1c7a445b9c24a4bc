//! The `oxphp_sapi` extension: the functions and classes that the server adds to PHP.
//!
//! `php_sapi::extension` says how to declare them. Each also belongs in `docs/oxphp.stub.php`.

mod http;
mod request;
mod resident;
mod response;
mod server;
mod sleep;
mod worker;

use std::ffi::c_void;

use php_sapi::extension::{Declarations, Extension};

pub(crate) use worker::note_process_start;

fn declare(api: &Declarations) {
    server::declare(api);
    request::declare(api);
    response::declare(api);
    resident::declare(api);
    sleep::declare(api);
    http::declare(api);
    worker::declare(api);
    crate::apm::declare(api);
    crate::coroutine::declare(api);
    crate::decorators::declare(api);
    crate::profiler::declare(api);
    crate::shared::declare(api);
    crate::tasks::declare(api);
}

pub(crate) fn extension() -> *mut c_void {
    note_process_start();
    let extension = Extension {
        name: "oxphp_sapi",
        version: shm_proto::VERSION,
        declare,
        request_shutdown: || {
            crate::shared::destroy_idle_resources();
            crate::coroutine::shut_down();
            crate::profiler::end_request();
        },
        after_request: || {
            crate::coroutine::forget_values();
            crate::decorators::forget_values();
            crate::claims::forget_all();
            http::forget_values();
            worker::forget_instance();
            crate::shared::after_request();
            php_sapi::closure::forget();
            crate::tasks::release_all();
        },
    };
    extension.into_module_entry()
}

/// Drops the PHP values that the API keeps for the running request, which may run destructors.
/// Classic mode needs no such step, since they go with the heap.
pub(crate) fn release_request_values() {
    http::release_values();
    crate::tasks::release_scope();
}
