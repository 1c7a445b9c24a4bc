//! An HTTP/1 request's body as the pipeline reads it.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::StatusCode;
use hyper::body::{Body, Incoming};

use crate::http::{CLIENT_CLOSED, RequestBody};

impl RequestBody for Incoming {
    fn is_empty(&self) -> bool {
        self.is_end_stream()
    }

    fn announced_len(&self) -> u64 {
        self.size_hint().lower()
    }

    /// Trailers become an empty chunk.
    fn poll_chunk(&mut self, cx: &mut Context) -> Poll<Option<Result<Bytes, StatusCode>>> {
        (Pin::new(self).poll_frame(cx))
            .map_ok(|frame| frame.into_data().unwrap_or_default())
            .map_err(|error| broken_body_status(&error))
    }
}

fn broken_body_status(error: &hyper::Error) -> StatusCode {
    let cause =
        std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<io::Error>());
    match cause.map(io::Error::kind) {
        Some(io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData) => StatusCode::BAD_REQUEST,
        _ => CLIENT_CLOSED,
    }
}
