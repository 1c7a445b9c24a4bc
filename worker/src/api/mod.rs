//! The `oxphp_sapi` extension: the functions that the server adds to PHP.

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
