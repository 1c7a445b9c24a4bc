//! The `oxphp` process: configuration, listeners, HTTP and the worker pool. It runs no PHP.
//!
//! The modules are listed in layers, from the top down. None imports from a layer above it.

mod cli;

mod server;

mod admin;

mod cluster;
mod listeners;

mod background;
mod pipeline;

mod sites;

mod cache;

mod php;
mod realtime;
mod static_files;

mod certificates;
mod pools;

mod compression;
mod telemetry;
mod tls;
mod topics;

mod http;
mod launcher;

mod allocator;
mod children;
mod disk;
mod privileges;

mod config;

pub use allocator::Allocator;
pub use cli::main;
