//! PHP's functions and classes for the request, the response and the worker. A feature declares its
//! own in its folder.
//!
//! `php_sapi::extension` says how to declare them. Each also belongs in `docs/oxphp.stub.php`.

mod http;
mod request;
mod resident;
mod response;
mod server;
mod sleep;
mod worker;

use php_sapi::extension::Declarations;

pub(crate) use http::{forget_values, release_values};
pub(crate) use resident::Serve;
pub(crate) use response::take_stream_flush;
pub(crate) use worker::{forget_instance, note_process_start};

pub(crate) fn declare(api: &Declarations, serve: Serve<()>, serve_one: Serve<bool>) {
    server::declare(api);
    request::declare(api);
    response::declare(api);
    resident::declare(api, serve, serve_one);
    sleep::declare(api);
    http::declare(api);
    worker::declare(api, serve);
}
