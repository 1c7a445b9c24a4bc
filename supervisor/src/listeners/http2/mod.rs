//! HTTP/2, on the `h2` crate itself, since hyper cannot send a 103 response.

mod pings;
mod request_body;
mod stream;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use h2::Reason;

use super::connection::Connection;
use super::multiplexed::{CONNECTION_WINDOW, STREAM_WINDOW, max_streams};
use super::transport::Transport;
use super::watched::WatchedIo;
use crate::config::Config;
use pings::Pings;

/// How much of one response may wait in the library before the next chunk is held back.
const SEND_BUFFER: usize = 400 * 1024;

/// A client that has had this many streams reset for its own mistakes loses its connection.
const MAX_STREAM_ERRORS: usize = 1024;

pub(super) struct Http2 {
    builder: h2::server::Builder,
    /// Zero for no PINGs.
    ping_interval: Duration,
    ping_timeout: Duration,
}

impl Http2 {
    pub(super) fn new(config: &Config) -> Self {
        let settings = &config.listener;
        let mut builder = h2::server::Builder::new();
        (builder.initial_connection_window_size(CONNECTION_WINDOW))
            .initial_window_size(STREAM_WINDOW)
            .max_concurrent_streams(max_streams(config))
            .max_pending_accept_reset_streams(settings.h2_max_pending_reset)
            .max_local_error_reset_streams(Some(MAX_STREAM_ERRORS))
            .max_header_list_size(settings.h2_max_header_list_bytes)
            .max_send_buffer_size(SEND_BUFFER);
        Self {
            builder,
            ping_interval: settings.h2_keepalive_interval_secs,
            ping_timeout: settings.h2_keepalive_timeout_secs,
        }
    }

    pub(super) async fn serve(
        &self,
        connection: &Arc<Connection>,
        io: WatchedIo<impl Transport>,
    ) -> Result<(), h2::Error> {
        let activity = &connection.activity;
        let mut http = self.builder.handshake::<_, Bytes>(io).await?;
        let timer = pin!(tokio::time::sleep(self.ping_interval));
        let mut pings = (http.ping_pong())
            .filter(|_| !self.ping_interval.is_zero())
            .map(|line| Pings::new(line, timer, self.ping_interval, self.ping_timeout));
        let mut is_open = true;
        poll_fn(|cx| {
            if (pings.take_if(|it| it.poll_silence(cx, activity).is_ready())).is_some() {
                connection.log_timeout("Client did not answer a PING");
                http.abrupt_shutdown(Reason::NO_ERROR);
            }
            loop {
                let mut accepted = http.poll_accept(cx);
                if is_open && accepted.is_pending() && activity.should_close() {
                    is_open = false;
                    http.graceful_shutdown();
                    accepted = http.poll_accept(cx);
                }
                match ready!(accepted).transpose()? {
                    Some((request, responder)) => stream::spawn(connection, request, responder),
                    None => return Poll::Ready(Ok(())),
                }
            }
        })
        .await
    }
}
