//! `oxphp_http_request()` and the classes of `OxPHP\Http`.

mod attributes;
mod fields;
mod owner;
mod request;
mod session;
mod uploads;
mod values;

use php_sapi::extension::Declarations;

pub(crate) use values::{forget_values, release_values};

pub(super) fn declare(api: &Declarations) {
    owner::declare(api);
    attributes::declare(api);
    session::declare(api);
    uploads::declare(api);
    request::declare(api);
}
