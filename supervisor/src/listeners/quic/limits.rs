//! What one connection may take. The settings and the windows are those of HTTP/2.

use std::sync::Arc;
use std::time::Duration;

use quinn::crypto::rustls::QuicServerConfig;
use quinn::{ServerConfig, TransportConfig};

use crate::config::Config;
use crate::listeners::multiplexed::{CONNECTION_WINDOW, STREAM_WINDOW, max_streams};

/// quinn sets aside room for each stream that a client may open.
const MAX_STREAMS: u32 = 1024;

/// The three that HTTP/3 needs, and room for those that we ignore.
const MAX_ONE_WAY_STREAMS: u32 = 8;

/// What a client has not acknowledged is held for it, up to Linux's limit for a TCP connection.
const SEND_WINDOW: u64 = 4 << 20;

/// Handshakes that wait to be considered, and the bytes of their later packets.
const MAX_WAITING: usize = 1024;
const MAX_WAITING_BYTES: u64 = 1 << 20;

pub(super) struct Limits {
    pub(super) header_timeout: Duration,
    pub(super) head_bytes: usize,
    /// Of a socket, with those that have closed, which quinn remembers for a few round trips.
    pub(super) connections: usize,
}

impl Limits {
    pub(super) fn new(config: &Config) -> Self {
        let settings = &config.listener;
        Self {
            header_timeout: settings.header_timeout_seconds,
            head_bytes: settings.h2_max_header_list_bytes as usize,
            connections: (settings.max_connections.saturating_add(MAX_WAITING)).saturating_mul(2),
        }
    }
}

pub(super) fn server_config(config: &Config, tls: Arc<QuicServerConfig>) -> ServerConfig {
    let settings = &config.listener;
    let ping_interval = Some(settings.h2_keepalive_interval_secs).filter(|it| !it.is_zero());
    let silence = ping_interval.map(|it| it.saturating_add(settings.h2_keepalive_timeout_secs));
    let mut transport = TransportConfig::default();
    (transport.max_concurrent_bidi_streams(max_streams(config).min(MAX_STREAMS).into()))
        .max_concurrent_uni_streams(MAX_ONE_WAY_STREAMS.into())
        .receive_window(CONNECTION_WINDOW.into())
        .stream_receive_window(STREAM_WINDOW.into())
        .send_window(SEND_WINDOW)
        .datagram_receive_buffer_size(None)
        .keep_alive_interval(ping_interval)
        .max_idle_timeout(silence.and_then(|it| it.try_into().ok()));
    let mut server = ServerConfig::with_crypto(tls);
    (server.transport_config(transport.into()))
        .max_incoming(MAX_WAITING)
        .incoming_buffer_size_total(MAX_WAITING_BYTES);
    server
}
