//! One HTTP/2 request and its response, in a task of their own.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::server::SendResponse;
use h2::{Reason, RecvStream, SendStream};
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;

use super::request_body::StreamBody;
use crate::http::{EarlyHints, RequestBody};
use crate::listeners::connection::Connection;
use crate::listeners::multiplexed;
use crate::listeners::watched::WatchedBody;

/// Only its own task takes the lock, which lets the pipeline borrow it.
struct Responder(Mutex<SendResponse<Bytes>>);

impl EarlyHints for Responder {
    fn send(&self, mut headers: HeaderMap) {
        multiplexed::strip_connection_headers(&mut headers);
        let mut hints = http::Response::new(());
        (*hints.status_mut(), *hints.headers_mut()) = (StatusCode::EARLY_HINTS, headers);
        _ = self.0.lock().send_informational(hints);
    }
}

pub(super) fn spawn(
    connection: &Arc<Connection>,
    mut request: http::Request<RecvStream>,
    responder: SendResponse<Bytes>,
) {
    let mut open_request = connection.begin_request(&mut request);
    connection.activity.note_heard();
    let (head, stream) = request.into_parts();
    let mut body = StreamBody::new(stream, &head.headers, &connection.activity);
    let (connection, mut responder) = (connection.clone(), Responder(responder.into()));
    tokio::spawn(async move {
        let poll_gone = |cx: &mut Context| responder.0.lock().poll_reset(cx).map(drop);
        let exchange = connection.exchange(&mut body, Some(&responder));
        let reply = exchange.reply(head, poll_gone).await;
        if !body.is_empty() {
            connection.activity.state().may_be_sending = true;
            body.discard();
        }
        let responder = responder.0.get_mut();
        let Some(reply) = reply else {
            return responder.send_reset(Reason::INTERNAL_ERROR);
        };
        open_request.set(false);
        let (head, body) = multiplexed::split(reply.response);
        let mut body = WatchedBody {
            body,
            open_request,
            observation: reply.observation,
        };
        match responder.send_response(head, body.has_ended()) {
            Ok(_) if body.has_ended() => {}
            Ok(mut stream) => {
                if send_body(&mut body, &mut stream).await.is_none() {
                    stream.send_reset(Reason::INTERNAL_ERROR);
                }
            }
            Err(_) => responder.send_reset(Reason::INTERNAL_ERROR),
        }
    });
}

/// `None` if the body has failed, or the client has left.
async fn send_body(body: &mut WatchedBody, stream: &mut SendStream<Bytes>) -> Option<()> {
    loop {
        let next = poll_fn(|cx| match body.poll_chunk(cx) {
            Poll::Pending => stream.poll_reset(cx).map(|_| None),
            Poll::Ready(chunk) => Poll::Ready(chunk.transpose().ok()),
        });
        let (chunk, is_last) = match next.await? {
            Some(chunk) => (chunk, body.has_ended()),
            None => (Bytes::new(), true),
        };
        if !chunk.is_empty() {
            // One byte, and only with a chunk in hand: what a stream reserves, the others lack.
            stream.reserve_capacity(1);
            poll_fn(|cx| poll_room(stream, cx)).await?;
        }
        stream.send_data(chunk, is_last).ok()?;
        if is_last {
            return Some(());
        }
    }
}

/// The library takes any amount, so waiting for its earlier chunks to leave is what bounds memory.
fn poll_room(stream: &mut SendStream<Bytes>, cx: &mut Context) -> Poll<Option<()>> {
    while stream.capacity() == 0 {
        if !matches!(ready!(stream.poll_capacity(cx)), Some(Ok(_))) {
            return Poll::Ready(None);
        }
    }
    Poll::Ready(Some(()))
}
