//! Accepts connections, speaks HTTP on them within time limits, and feeds the pipeline.

mod activity;
mod connection;
mod exchange;
mod http1;
mod http2;
mod incoming;
mod loose_targets;
mod multiplexed;
mod permits;
mod quic;
mod socket;
mod timing;
mod transport;
mod upgraded;
mod watched;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::pipeline::Pipeline;
pub use connection::{Protocols, spawn};
pub use permits::Connections;
pub use quic::QuicSocket;
pub use socket::{Socket, keep_trying};

/// What all public connections share.
pub struct Listener {
    pub protocols: Protocols,
    pub connections: Arc<Connections>,
    pub pipeline: Arc<Pipeline>,
}

/// What the connections to one address share.
pub struct Port {
    pub listener: Arc<Listener>,
    /// A reload can change it, and keep the socket.
    pub is_tls: AtomicBool,
    /// Each connection then closes after its next request.
    pub is_closed: AtomicBool,
}
