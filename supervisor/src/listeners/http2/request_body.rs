//! An HTTP/2 request's body as the pipeline reads it.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use h2::RecvStream;
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, StatusCode};

use crate::http::{CLIENT_CLOSED, RequestBody};
use crate::listeners::activity::Activity;

const DISCARD_TIME: Duration = Duration::from_secs(1);

pub(super) struct StreamBody {
    /// `None` once it has been read to its end, or if there was nothing to read.
    stream: Option<(RecvStream, Activity)>,
    announced_len: u64,
}

impl StreamBody {
    pub(super) fn new(stream: RecvStream, headers: &HeaderMap, activity: &Activity) -> Self {
        let stream = (!stream.is_end_stream()).then(|| (stream, activity.clone()));
        // The library has checked it, and holds the body to it.
        let announced = || headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok();
        Self {
            announced_len: stream.as_ref().and_then(|_| announced()).unwrap_or(0),
            stream,
        }
    }

    /// Dropping an unread body resets its stream, at which some clients drop the answer too.
    pub(super) fn discard(mut self) {
        tokio::spawn(tokio::time::timeout(DISCARD_TIME, async move {
            while let Some(Ok(_)) = poll_fn(|cx| self.poll_chunk(cx)).await {}
        }));
    }
}

impl RequestBody for StreamBody {
    fn is_empty(&self) -> bool {
        self.stream.is_none()
    }

    fn announced_len(&self) -> u64 {
        self.announced_len
    }

    fn poll_chunk(&mut self, cx: &mut Context) -> Poll<Option<Result<Bytes, StatusCode>>> {
        let Some((stream, activity)) = &mut self.stream else {
            return Poll::Ready(None);
        };
        let end = match ready!(stream.poll_data(cx)) {
            Some(Ok(chunk)) => {
                _ = stream.flow_control().release_capacity(chunk.len());
                activity.note_heard();
                return Poll::Ready(Some(Ok(chunk)));
            }
            Some(Err(error)) => Err(error),
            None => ready!(stream.poll_trailers(cx)),
        };
        self.stream = None;
        Poll::Ready(end.err().map(|_| Err(CLIENT_CLOSED)))
    }
}
