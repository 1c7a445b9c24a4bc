//! The `oxphp_sapi` extension: the functions that the server adds to PHP.

mod arguments;
mod request;
mod response;
mod server;

use std::ffi::c_void;

use ext_php_rs::prelude::*;

#[php_module]
fn module(module: ModuleBuilder) -> ModuleBuilder {
    let module = module.name("oxphp_sapi");
    [server::register, request::register, response::register]
        .iter()
        .fold(module, |module, register| register(module))
}

pub(crate) fn extension() -> *mut c_void {
    get_module().cast()
}

/// Continues a fatal error that was caught on its way out of the engine.
fn or_bail_out<T>(result: Result<T, php_sapi::Bailout>) -> T {
    // SAFETY: callers own nothing, and ext-php-rs guards its own frames around each function.
    result.unwrap_or_else(|_| unsafe { ext_php_rs::zend::bailout() })
}
