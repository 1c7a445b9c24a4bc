//! Accepts connections, speaks HTTP on them within time limits, and feeds the pipeline.

mod activity;
mod connection;
mod incoming;
mod loose_targets;
mod permits;
pub mod tcp;
mod watched;

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use tokio_rustls::TlsAcceptor;

use crate::pipeline::Pipeline;
use crate::pools::Pool;
pub use connection::{Protocols, spawn};
pub use permits::Connections;

/// What all connections to one address share.
pub struct Listener {
    pub protocols: Protocols,
    pub tls: ArcSwapOption<TlsAcceptor>,
    pub connections: Arc<Connections>,
    pub pipeline: Arc<Pipeline>,
    pub pools: Vec<Arc<Pool>>,
}
