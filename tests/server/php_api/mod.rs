//! What the server offers to PHP code.

mod early_hints;
mod functions;
mod opcache;
#[cfg(php84)]
mod parse_body;
mod request_input;
mod request_object;
mod streaming;
mod stub;
mod superglobals;
mod worker_class;
