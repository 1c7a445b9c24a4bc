//! The Pusher protocol, which Laravel Echo speaks: a WebSocket for clients, and a signed HTTP API
//! for the application.

mod api;
mod opening;

mod client;
mod triggers;

mod signatures;

pub use api::call;
pub use opening::upgrade;

use super::is_upgrade;
use crate::config::RealtimeSettings;
use crate::http::{Request, query_parameter};

#[derive(Clone, Copy)]
pub enum PusherPath {
    Socket,
    Api,
}

impl PusherPath {
    /// `None` for a request that is the application's.
    pub fn of(request: &Request, settings: &RealtimeSettings) -> Option<Self> {
        let (id, uri) = (settings.broadcast_app_id.as_ref()?, &request.head.uri);
        let rest = uri.path().strip_prefix("/app")?;
        if let Some(key) = rest.strip_prefix('/') {
            // A Pusher client with another key is told so.
            let has = |name| query_parameter(uri.query().unwrap_or_default(), name).is_some();
            let is_ours = settings.broadcast_app_key.as_deref() == Some(key)
                || (has("protocol") && has("client"));
            return (is_ours && is_upgrade(request)).then_some(Self::Socket);
        }
        let rest = rest.strip_prefix("s/")?.strip_prefix(id)?;
        rest.starts_with('/').then_some(Self::Api)
    }
}
