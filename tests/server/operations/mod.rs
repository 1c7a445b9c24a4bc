//! Running the server in production: overload, reload, shutdown and observation.

mod admission;
mod drain;
mod init;
mod internal;
mod logs;
mod metrics;
mod overload;
mod reload;
