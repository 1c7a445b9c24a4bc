//! A response that goes on as an event stream once its script has ended.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::header::{CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, StatusCode};
use tokio::time::{Instant, Sleep, sleep};

use super::Counted;
use crate::http::{Answer, Body, OVERLOADED, Reason, Response};
use crate::topics::{Message, Opened};

const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);

struct EventStream {
    opened: Arc<Opened>,
    /// A comment is due at the beginning, and each time that this ends.
    timer: Pin<Box<Sleep>>,
    has_begun: bool,
    _counted: Counted,
}

/// What the script has printed goes first. A response that is no success stays as it is.
pub fn begin(mut response: Response, opened: Arc<Opened>) -> Answer {
    if !response.status().is_success() {
        return Ok(response);
    }
    let subscription = opened.subscription.as_ref().ok_or(OVERLOADED)?;
    let gap = (subscription.has_gap).then_some("event: gap\ndata:\n\n");
    let counted = Counted::new(&subscription.hub().metrics().event_streams);
    *response.status_mut() = StatusCode::OK;
    response.extensions_mut().remove::<Reason>();
    let headers = response.headers_mut();
    headers.remove(CONTENT_LENGTH);
    // An output handler has compressed the script's part, and the events could not follow that.
    let is_encoded = headers.remove(CONTENT_ENCODING).is_some();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    // nginx would otherwise hold the events back.
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));

    let own = Some(std::mem::take(response.body_mut())).filter(|_| !is_encoded);
    let own = own.unwrap_or_default();
    // Ends a line or an event that the script has left open.
    let ending = (own.known_len() != Some(0)).then_some("\n\n");
    let between = (ending.into_iter().chain(gap)).map(|text| Ok(Bytes::from(text)));
    let mut events = EventStream {
        opened,
        timer: Box::pin(sleep(KEEP_ALIVE_INTERVAL)),
        has_begun: false,
        _counted: counted,
    };
    let events = stream::poll_fn(move |cx| events.poll_next(cx)).map(Ok);
    let body = own.into_stream().chain(stream::iter(between)).chain(events);
    *response.body_mut() = Body::stream(body);
    Ok(response)
}

impl EventStream {
    fn poll_next(&mut self, cx: &mut Context) -> Poll<Option<Bytes>> {
        let Some(subscription) = &self.opened.subscription else {
            return Poll::Ready(None);
        };
        let mut event = None;
        let closing = subscription.take(cx.waker(), 1, |message| {
            event = Some(message.as_event.get_or_init(|| encode(message)).clone());
        });
        if event.is_some() || closing.is_some() {
            return Poll::Ready(event);
        }
        if std::mem::replace(&mut self.has_begun, true) {
            ready!(self.timer.as_mut().poll(cx));
            (self.timer.as_mut()).reset(Instant::now() + KEEP_ALIVE_INTERVAL);
        }
        // The id fires no event. It lets a client resume that has had no message for long, or ever.
        Poll::Ready(Some(match subscription.position() {
            Some(id) => format!(":\nid: {id}\n\n").into(),
            None => ":\n\n".into(),
        }))
    }
}

fn encode(message: &Message) -> Bytes {
    let mut event = format!("id: {}\n", message.id);
    if message.is_binary {
        event += "event: binary\ndata: ";
        BASE64_STANDARD.encode_string(&message.data, &mut event);
    } else {
        // Every kind of line ending starts a new `data` line, so no text can start another field.
        let text = String::from_utf8_lossy(&message.data).replace("\r\n", "\n");
        event += "data: ";
        event += &text.replace(['\r', '\n'], "\ndata: ");
    }
    (event + "\n\n").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_published_text_is_only_ever_data() {
        let pieces = ["\n", "\r", "\r\n", "event: x", "id: 1", ":", " ", "é", "\0"];
        fuzz::check(2000, &pieces, |input| {
            let Ok(text) = str::from_utf8(input) else {
                return false;
            };
            let event = encode(&Message {
                id: 7,
                topic: "a".into(),
                data: Bytes::copy_from_slice(input),
                is_binary: false,
                as_event: Default::default(),
            });
            let event = str::from_utf8(&event).unwrap();
            let lines = event.strip_prefix("id: 7\n").unwrap();
            let lines = lines.strip_suffix("\n\n").unwrap().split(['\r', '\n']);
            let data = Vec::from_iter(lines.map(|it| it.strip_prefix("data: ").unwrap()));
            assert_eq!(
                data.join("\n"),
                text.replace("\r\n", "\n").replace('\r', "\n")
            );
            true
        });
    }
}
