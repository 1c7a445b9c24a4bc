//! The client's half of a request stream: the head, and then the body as the pipeline reads it.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::StatusCode;
use http::request::Parts;
use quinn::RecvStream;

use super::fault::Fault::{self, Malformed};
use super::fault::NO_ERROR;
use super::frames::{DATA, FrameReader, HEADERS, UNEXPECTED};
use super::head;
use crate::http::{CLIENT_CLOSED, RequestBody};

pub(super) struct Receiver {
    frames: FrameReader<RecvStream>,
    /// What `Content-Length` has announced, less the frames that have begun.
    unsent: Option<u64>,
    is_in_data: bool,
    has_trailers: bool,
    /// How the body has ended, if it has.
    pub(super) end: Option<Result<(), Fault>>,
}

impl Receiver {
    pub(super) fn new(stream: RecvStream) -> Self {
        Self {
            frames: FrameReader::new(stream),
            unsent: None,
            is_in_data: false,
            has_trailers: false,
            end: None,
        }
    }

    pub(super) async fn head(&mut self, limit: usize) -> Result<Parts, Fault> {
        match poll_fn(|cx| self.frames.poll_next(cx)).await? {
            Some(HEADERS) if self.frames.remaining > limit as u64 => return Err(Fault::TooLarge),
            Some(HEADERS) => {}
            Some(_) => return Err(UNEXPECTED),
            None => return Err(Malformed("it has no head")),
        }
        let section = poll_fn(|cx| self.frames.poll_whole(cx)).await?;
        let (head, announced) = head::parse(&section, limit)?;
        self.unsent = announced;
        // Most requests end with their head, and then take the pipeline's shorter way.
        if let Poll::Ready(found) = poll_fn(|cx| Poll::Ready(self.poll_data_frame(cx))).await {
            self.end = (!found?).then_some(Ok(()));
        }
        Ok(head)
    }

    /// Goes on until it stands in the payload of a DATA frame. False at the end of the body.
    fn poll_data_frame(&mut self, cx: &mut Context) -> Poll<Result<bool, Fault>> {
        const MISMATCH: Fault = Malformed("its body does not fit its content-length");
        while !self.is_in_data || self.frames.remaining == 0 {
            self.is_in_data = false;
            match ready!(self.frames.poll_next(cx))? {
                None if self.unsent.is_some_and(|it| it > 0) => return Poll::Ready(Err(MISMATCH)),
                None => return Poll::Ready(Ok(false)),
                Some(DATA) if !self.has_trailers => {
                    if let Some(unsent) = &mut self.unsent {
                        *unsent = unsent.checked_sub(self.frames.remaining).ok_or(MISMATCH)?;
                    }
                    self.is_in_data = true;
                }
                // Scripts get no trailers, so they are skipped unread.
                Some(HEADERS) if !self.has_trailers => self.has_trailers = true,
                Some(_) => return Poll::Ready(Err(UNEXPECTED)),
            }
        }
        Poll::Ready(Ok(true))
    }

    fn poll_data(&mut self, cx: &mut Context) -> Poll<Result<Option<Bytes>, Fault>> {
        match ready!(self.poll_data_frame(cx))? {
            true => self.frames.poll_part(cx).map_ok(Some),
            false => Poll::Ready(Ok(None)),
        }
    }
}

impl RequestBody for Receiver {
    fn is_empty(&self) -> bool {
        self.end == Some(Ok(()))
    }

    fn announced_len(&self) -> u64 {
        let begun = if self.is_in_data {
            self.frames.remaining
        } else {
            0
        };
        self.unsent.map_or(0, |unsent| unsent + begun)
    }

    fn poll_chunk(&mut self, cx: &mut Context) -> Poll<Option<Result<Bytes, StatusCode>>> {
        let end = match self.end {
            Some(end) => end,
            None => match ready!(self.poll_data(cx)) {
                Ok(Some(data)) => return Poll::Ready(Some(Ok(data))),
                end => *self.end.insert(end.map(drop)),
            },
        };
        // The stream is then reset, so there is no answer.
        Poll::Ready(end.err().map(|_| Err(CLIENT_CLOSED)))
    }
}

impl Drop for Receiver {
    /// With this code, a client stops sending and still takes the response.
    fn drop(&mut self) {
        if !self.is_empty() {
            let _ = self.frames.stream.stop(NO_ERROR);
        }
    }
}
