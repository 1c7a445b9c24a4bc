//! What the server offers to PHP code.

mod functions;
mod opcache;
mod streaming;
mod superglobals;
