//! The listener for probes and metrics.

use crate::{Endpoint, Protocol, Server};

pub struct Internal {
    origin: String,
}

impl Server {
    /// The server must have been given an `INTERNAL_ADDR`.
    #[track_caller]
    pub fn internal(&self) -> Internal {
        let line = self.wait_for_log("Internal server listening");
        Internal {
            origin: format!("http://{}", line.field("addr")),
        }
    }
}

impl Endpoint for Internal {
    fn origin(&self) -> &str {
        &self.origin
    }

    fn protocol(&self) -> Protocol {
        Protocol::Http1
    }
}
