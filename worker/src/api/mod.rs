//! The `oxphp_sapi` extension: the functions and classes that the server adds to PHP.
//!
//! `php_sapi::extension` says how to declare them. Each also belongs in `docs/oxphp.stub.php`.

mod http;
mod request;
mod resident;
mod response;
mod server;
mod sleep;

use std::ffi::c_void;

use php_sapi::extension::{Declarations, Extension};

fn declare(api: &Declarations) {
    server::declare(api);
    request::declare(api);
    response::declare(api);
    resident::declare(api);
    sleep::declare(api);
    http::declare(api);
}

pub(crate) fn extension() -> *mut c_void {
    let extension = Extension {
        name: "oxphp_sapi",
        version: shm_proto::VERSION,
        declare,
        request_shutdown: release_request_values,
        after_request: http::forget_values,
    };
    extension.into_module_entry()
}

/// Drops the PHP values that the API keeps for the running request, which may run destructors.
/// Outside a declared function, call it under `php_sapi::extension::contain`.
pub(crate) fn release_request_values() {
    http::release_values();
}
