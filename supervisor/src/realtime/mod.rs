//! WebSockets and event streams, as they are spoken to clients.

pub mod pusher;

mod conversation;
mod event_stream;
mod handshake;

mod wire;

mod boundaries;
mod rate;

use prometheus::IntGauge;

pub use conversation::Conversation;
pub use event_stream::begin as begin_event_stream;
pub use handshake::{Handshake, is_upgrade};

/// Counts in its gauge for as long as it lives.
struct Counted(&'static IntGauge);

impl Counted {
    fn new(gauge: &'static IntGauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}
