//! Functions that read the request.

use php_sapi::extension::{Array, Call, Declarations, Result};

use crate::channel::{request_id, title_case, visible_headers, with_exchange};

fn request_headers(_: &Call) -> Result<Array> {
    // Copied first: allocating PHP values may raise an error, which calls back into the host.
    let headers: Option<Vec<_>> = with_exchange(|exchange| {
        visible_headers(&exchange.request())
            .map(|(name, value)| (title_case(name), value.into_owned()))
            .collect()
    });
    Array::named(headers.unwrap_or_default())
}

pub(super) fn declare(api: &Declarations) {
    api.function("oxphp_request_id(): string", |_| Ok(request_id()));
    api.function("getallheaders(): array", request_headers);
    api.function("apache_request_headers(): array", request_headers);
    api.function("frankenphp_request_headers(): array", request_headers);
}
