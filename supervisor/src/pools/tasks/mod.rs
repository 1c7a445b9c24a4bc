//! Async tasks: from the process that submits one, through the pool, and back.

mod promise;
mod socket;

pub use socket::{open_socket, serve_socket};
