//! Serves one request stream.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use http::StatusCode;
use quinn::{RecvStream, SendStream, StoppedError, VarInt};
use tokio::time::{Instant, timeout};

use super::fault::{Fault, MESSAGE_ERROR, REQUEST_CANCELLED, REQUEST_INCOMPLETE};
use super::receiving::Receiver;
use super::sending::{Sender, UnsentHints};
use super::session::Session;
use crate::http::{Body, Response};
use crate::listeners::exchange::Exchange;

/// How often to look whether a slow client is still taking the end of a response.
const DELIVERY_CHECK: Duration = Duration::from_secs(5);

/// `Ok(None)` once the client has acknowledged the whole response, and anything else if it has left.
trait StreamEnd: Future<Output = Result<Option<VarInt>, StoppedError>> {}
impl<F: Future<Output = Result<Option<VarInt>, StoppedError>>> StreamEnd for F {}

pub(super) async fn serve(session: Arc<Session>, sending: SendStream, receiving: RecvStream) {
    let end = pin!(sending.stopped());
    let mut sender = Sender::new(sending);
    if let Err(code) = answer(&session, &mut sender, Receiver::new(receiving), end).await {
        sender.reset(code);
        session.count_reset();
    }
}

/// An error is the code to reset the stream with.
async fn answer(
    session: &Session,
    sender: &mut Sender,
    mut receiver: Receiver,
    mut end: Pin<&mut impl StreamEnd>,
) -> Result<(), VarInt> {
    let (limits, activity) = (&session.service.limits, &session.activity);
    let refuse = |fault| {
        session.report(fault);
        match fault {
            Fault::Gone => REQUEST_CANCELLED,
            _ => MESSAGE_ERROR,
        }
    };
    let head = timeout(limits.header_timeout, receiver.head(limits.head_bytes));
    let head = match head.await.map_err(|_| REQUEST_INCOMPLETE)? {
        Ok(head) => Some(head),
        Err(Fault::TooLarge) => None,
        Err(fault) => return Err(refuse(fault)),
    };
    let mut open_request = activity.begin_request(&mut http::Request::new(()));
    if session.peer.surplus {
        activity.close();
    }
    let hints = UnsentHints::default();
    let (response, observation) = if let Some(head) = head {
        let exchange = Exchange {
            pipeline: &session.service.listener.pipeline,
            peer: &session.peer,
            body: &mut receiver,
            early_hints: Some(&hints),
        };
        let reply = exchange.reply(head, |cx| {
            sender.flush_hints(&hints, cx);
            end.poll_unpin(cx).map(drop)
        });
        match (reply.await, receiver.end) {
            (_, Some(Err(fault))) => return Err(refuse(fault)),
            (None, _) => return Err(REQUEST_CANCELLED),
            (Some(reply), _) => (reply.response, Some(reply.observation)),
        }
    } else {
        session.report(Fault::TooLarge);
        let mut response = Response::new(Body::default());
        *response.status_mut() = StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE;
        (response, None)
    };
    tokio::select! {
        biased;
        sent = sender.respond(hints, response, observation, (activity, &mut open_request)) => sent?,
        _ = &mut end => return Err(REQUEST_CANCELLED),
    }
    drop(receiver);
    wait_for_delivery(session, end).await
}

/// Closing a connection discards what is unacknowledged, so the request stays open until then.
async fn wait_for_delivery(
    session: &Session,
    mut end: Pin<&mut impl StreamEnd>,
) -> Result<(), VarInt> {
    let mut frames_sent = None;
    loop {
        match timeout(DELIVERY_CHECK, &mut end).await {
            Ok(Ok(None)) => return Ok(()),
            Ok(_) => return Err(REQUEST_CANCELLED),
            Err(_) => {}
        }
        let count = session.quic.stats().frame_tx.stream;
        if frames_sent.replace(count).is_some_and(|it| it != count) {
            session.activity.state().last_progress = Instant::now();
        }
    }
}
