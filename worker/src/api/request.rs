//! Functions that read the request.

use ext_php_rs::boxed::ZBox;
use ext_php_rs::prelude::*;
use ext_php_rs::types::{ZendHashTable, ZendStr, Zval};
use ext_php_rs::zend::BailoutGuard;

use crate::host::with_exchange;
use crate::request::{title_case, visible_headers};

#[php_function]
fn oxphp_request_id() -> String {
    with_exchange(|exchange| exchange.request_id())
        .flatten()
        .unwrap_or_default()
}

fn request_headers() -> PhpResult<ZBox<ZendHashTable>> {
    // Copied first: allocating PHP values may raise an error, which calls back into the host.
    let headers: Option<Vec<_>> = with_exchange(|exchange| {
        visible_headers(&exchange.request())
            .map(|(name, value)| (title_case(name), value.into_owned()))
            .collect()
    });
    // Running out of PHP memory below leaves this function by `longjmp`.
    let headers = BailoutGuard::new(headers.unwrap_or_default());
    let mut array = ZendHashTable::new();
    for (name, value) in headers.iter() {
        let mut zval = Zval::new();
        zval.set_zend_string(ZendStr::new(value, false));
        array.insert(name.as_str(), zval)?;
    }
    Ok(array)
}

#[php_function]
fn getallheaders() -> PhpResult<ZBox<ZendHashTable>> {
    request_headers()
}

#[php_function]
fn apache_request_headers() -> PhpResult<ZBox<ZendHashTable>> {
    request_headers()
}

pub(super) fn register(module: ModuleBuilder) -> ModuleBuilder {
    module
        .function(wrap_function!(oxphp_request_id))
        .function(wrap_function!(getallheaders))
        .function(wrap_function!(apache_request_headers))
}
