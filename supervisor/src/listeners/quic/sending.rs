//! The server's half of a request stream: early hints, and then the response.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use quinn::{SendStream, VarInt};
use tokio::time::Instant;

use super::fault::{INTERNAL_ERROR, REQUEST_CANCELLED};
use super::frames::{self, DATA, HEADERS};
use super::qpack;
use crate::http::{EarlyHints, Response};
use crate::listeners::activity::{Activity, OpenRequest};
use crate::listeners::multiplexed;
use crate::telemetry::observation::Observation;

/// A part of a body up to this size is copied behind the start of its frame.
const SMALL_PART: usize = 1024;

/// Further hints are dropped while this much waits for a client that does not read.
const MAX_UNSENT_HINTS: usize = 64 * 1024;

/// The frames of the 103 responses that the stream has not taken yet.
#[derive(Default)]
pub(super) struct UnsentHints(Mutex<Vec<u8>>);

impl EarlyHints for UnsentHints {
    fn send(&self, mut headers: HeaderMap) {
        let mut unsent = self.0.lock();
        if unsent.len() < MAX_UNSENT_HINTS {
            multiplexed::strip_connection_headers(&mut headers);
            let section = qpack::encode(StatusCode::EARLY_HINTS, &headers);
            frames::put_frame(&mut unsent, HEADERS, &section);
        }
    }
}

pub(super) struct Sender {
    stream: SendStream,
    is_finished: bool,
}

impl Sender {
    pub(super) fn new(stream: SendStream) -> Self {
        let is_finished = false;
        Self {
            stream,
            is_finished,
        }
    }

    /// Writes as much as the stream takes now.
    pub(super) fn flush_hints(&mut self, hints: &UnsentHints, cx: &mut Context) {
        let mut unsent = hints.0.lock();
        while !unsent.is_empty()
            && let Poll::Ready(Ok(len)) = Pin::new(&mut self.stream).poll_write(cx, &unsent)
        {
            unsent.drain(..len);
        }
    }

    /// An error is the code to reset the stream with.
    pub(super) async fn respond(
        &mut self,
        hints: UnsentHints,
        response: Response,
        mut observation: Option<Observation>,
        (activity, request): (&Activity, &mut OpenRequest),
    ) -> Result<(), VarInt> {
        let (head, mut body) = multiplexed::split(response);
        let section = qpack::encode(head.status(), head.headers());
        drop(head);
        let mut output = hints.0.into_inner();
        let small_len = body.known_len().filter(|len| *len <= SMALL_PART as u64);
        output.reserve(section.len() + small_len.unwrap_or(0) as usize + 16);
        frames::put_frame(&mut output, HEADERS, &section);
        drop(section);
        while body.known_len() != Some(0) {
            let next = poll_fn(|cx| {
                let part = body.poll_chunk(cx);
                let waits = part.is_pending() && output.is_empty();
                request.set(waits);
                match part {
                    // The head does not wait for the body.
                    Poll::Pending if !waits => Poll::Ready(Some(Ok(Bytes::new()))),
                    part => part,
                }
            });
            let mut part = match next.await {
                Some(part) => part.map_err(|_| INTERNAL_ERROR)?,
                None => break,
            };
            (observation.iter_mut()).for_each(|it| it.count_sent(part.len()));
            if !part.is_empty() {
                frames::put_start(&mut output, DATA, part.len());
            }
            if part.len() <= SMALL_PART {
                output.extend_from_slice(&std::mem::take(&mut part));
            }
            (self.write([std::mem::take(&mut output).into(), part], activity)).await?;
        }
        request.set(false);
        self.write([output.into(), Bytes::new()], activity).await?;
        self.is_finished = true;
        self.stream.finish().map_err(|_| REQUEST_CANCELLED)
    }

    async fn write(&mut self, mut parts: [Bytes; 2], activity: &Activity) -> Result<(), VarInt> {
        while parts.iter().any(|it| !it.is_empty()) {
            let written = self.stream.write_chunks(&mut parts).await;
            written.map_err(|_| REQUEST_CANCELLED)?;
            activity.state().last_progress = Instant::now();
        }
        Ok(())
    }

    pub(super) fn reset(&mut self, code: VarInt) {
        self.is_finished = true;
        let _ = self.stream.reset(code);
    }
}

impl Drop for Sender {
    /// quinn would finish the stream, and so pass off a part of a response as the whole.
    fn drop(&mut self) {
        if !self.is_finished {
            self.reset(INTERNAL_ERROR);
        }
    }
}
