//! A site's part of what all sites share.

use std::sync::Arc;

use crate::config::Config;
use crate::disk::Budget;
use crate::php::Buffers;
use crate::telemetry::metrics::Metrics;

#[derive(Clone)]
pub struct Shares {
    pub buffers: Arc<Buffers>,
    /// A connection can be closed to make room for another only while it has none of these.
    pub open_requests: Budget,
}

impl Shares {
    pub fn new(config: &Config, metrics: &'static Metrics) -> Self {
        Self {
            buffers: Buffers::new(&config.server.buffers, metrics),
            open_requests: Budget::new(config.listener.max_connections as u64),
        }
    }

    pub fn for_another_site(&self, metrics: &'static Metrics) -> Self {
        Self {
            buffers: self.buffers.for_another_site(metrics),
            open_requests: self.open_requests.for_another_site(),
        }
    }

    pub fn set_rivals(&self, has_rivals: bool) {
        self.buffers.set_rivals(has_rivals);
        self.open_requests.set_rivals(has_rivals);
    }
}
