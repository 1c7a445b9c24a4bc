//! HTTP/1, through hyper. A connection that falls quiet is taken out of hyper, to free its buffers.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::Either;
use http::{StatusCode, Version};
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::sync::oneshot;

use super::activity::OpenRequest;
use super::connection::{Connection, Ending};
use super::transport::Transport;
use super::upgraded::handover;
use super::watched::{WatchedBody, WatchedIo};
use crate::http::{Body, Reason, RequestBody};
use crate::php;

const MAX_HEAD: usize = 64 * 1024;

type HyperReply = io::Result<http::Response<WatchedBody>>;

pub(super) struct Http1(Builder);

impl Http1 {
    pub(super) fn new() -> Self {
        let mut builder = Builder::new();
        (builder.header_read_timeout(None))
            .max_header_size(MAX_HEAD)
            .title_case_headers(true);
        Self(builder)
    }

    pub(super) async fn serve(
        &self,
        connection: &Arc<Connection>,
        mut io: WatchedIo<impl Transport>,
    ) -> Ending {
        let activity = &connection.activity;
        loop {
            let has_ended;
            (io, has_ended) = Box::pin(self.serve_while_busy(connection, io)).await?;
            if has_ended {
                // A connection that is told to close may end before its 101 has been written.
                let is_written = !activity.state().write_blocked;
                let successor = connection.successor.lock().take().filter(|_| is_written);
                return Ok(successor.map(|successor| handover(successor, io)));
            }
            let has_input = !io.unread().is_empty();
            let goes_on = poll_fn(|cx| match io.poll_read_ahead(cx) {
                Poll::Pending if activity.should_close() => Poll::Ready(Ok(false)),
                read => read,
            });
            if !has_input && !goes_on.await? {
                return Ok(io.shutdown().await.map(|()| None)?);
            }
        }
    }

    /// Gives the transport back, and says whether HTTP has ended on it or only fallen quiet.
    async fn serve_while_busy<Io: Transport>(
        &self,
        connection: &Arc<Connection>,
        io: WatchedIo<Io>,
    ) -> hyper::Result<(WatchedIo<Io>, bool)> {
        let activity = &connection.activity;
        let service = service_fn(|request| respond(connection.clone(), request));
        let mut http = self.0.serve_connection(TokioIo::new(io), service);
        activity.state().holds_buffers = true;
        let mut is_open = true;
        let has_ended = poll_fn(|cx| {
            let mut result = Pin::new(&mut http).poll(cx);
            if is_open && result.is_pending() && activity.should_close() {
                is_open = false;
                Pin::new(&mut http).graceful_shutdown();
                result = Pin::new(&mut http).poll(cx);
            }
            match result {
                Poll::Pending if activity.should_rest() => Poll::Ready(Ok(false)),
                result => result.map_ok(|()| true),
            }
        })
        .await?;
        let parts = http.into_parts();
        let mut io = parts.io.into_inner();
        io.put_back(&parts.read_buf);
        Ok((io, has_ended))
    }
}

fn respond(
    connection: Arc<Connection>,
    mut request: http::Request<Incoming>,
) -> impl Future<Output = HyperReply> {
    let open_request = connection.begin_request(&mut request);
    if !php::has_effects(request.method()) {
        return Either::Right(reply(connection, request, open_request, |_| Poll::Pending));
    }
    // hyper drops a reply as soon as the client closes, even with the whole request read. In a
    // task of its own, the request first reaches the pool.
    let (mut sender, receiver) = oneshot::channel();
    tokio::spawn(async move {
        let poll_gone = |cx: &mut Context| sender.poll_closed(cx);
        let reply = reply(connection, request, open_request, poll_gone).await;
        let _ = sender.send(reply);
    });
    Either::Left(receiver.map(|reply| reply.map_err(io::Error::other)?))
}

async fn reply(
    connection: Arc<Connection>,
    request: http::Request<Incoming>,
    mut open_request: OpenRequest,
    poll_gone: impl FnMut(&mut Context) -> Poll<()>,
) -> HyperReply {
    let (head, mut body) = request.into_parts();
    let (has_body, version) = (!body.is_empty(), head.version);
    let exchange = connection.exchange(&mut body, None);
    let reply = (exchange.reply(head, poll_gone).await).ok_or(io::ErrorKind::ConnectionAborted)?;
    let (mut response, activity) = (reply.response, &connection.activity);
    if response.status() == StatusCode::SWITCHING_PROTOCOLS
        && let Body::Upgrade(successor) = std::mem::take(response.body_mut())
    {
        activity.state().upgraded = true;
        *connection.successor.lock() = Some(successor);
    }
    if let Some(Reason(text)) = response.extensions_mut().remove()
        && let Ok(phrase) = ReasonPhrase::try_from(text)
    {
        response.extensions_mut().insert(phrase);
    }
    open_request.set(false);
    if has_body && !reply.was_submitted {
        activity.state().may_be_sending = true;
    }
    if version == Version::HTTP_10 && response.body().known_len().is_none() {
        activity.state().close_delimited = true;
    }
    Ok(response.map(|body| WatchedBody {
        body,
        open_request,
        observation: reply.observation,
    }))
}
