//! Builds the response from a script's frames. It is held back until it is whole, flushed or large.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use shm_proto::fields::{EVENT_STREAM, is_type, split_status};
use shm_proto::frame::{Progress, ResponseHead, Status};

use super::stream::{Kind, Relay};
use super::{Buffers, failure_status};
use crate::compression::LongOutput;
use crate::http::{Answer, Body, EarlyHints, Reason, Response, status_for_errno};
use crate::pools::{Call, Failure};

/// Marks a response whose script has failed, or had not ended it when it began to leave.
#[derive(Clone)]
pub struct Unfinished;

pub async fn receive(
    mut call: Call,
    is_head: bool,
    buffers: &Arc<Buffers>,
    hints: Option<&dyn EarlyHints>,
) -> Answer {
    const BROKEN: StatusCode = StatusCode::INTERNAL_SERVER_ERROR;
    let mut first = call.next().await.map_err(failure_status)?;
    while first.progress == Progress::Hints {
        let (head, mut headers) = (Bytes::from(first.payload), HeaderMap::new());
        if let (Some(hints), Ok(decoded)) = (hints, ResponseHead::decode(&head)) {
            copy_headers(&decoded, &head, &mut headers);
            hints.send(headers);
        }
        first = call.next().await.map_err(failure_status)?;
    }
    let (mut progress, mut status) = (first.progress, first.status);
    let mut held = Bytes::from(first.payload);
    let head = held.split_to(first.head_len);
    if progress == Progress::More {
        let (mut joined, mut chunk_len) = (held.to_vec(), held.len());
        while progress == Progress::More && (joined.len() as u64) < buffers.response_bytes {
            call.grant(std::mem::take(&mut chunk_len));
            let next = call.next().await.map_err(failure_status)?;
            (progress, status, chunk_len) = (next.progress, next.status, next.payload.len());
            joined.extend_from_slice(&next.payload);
        }
        call.grant(chunk_len);
        held = joined.into();
    } else if progress == Progress::Flush {
        call.grant(held.len());
    }
    let (has_failed, status) = (!matches!(status, Status::Code(_)), status.code());
    if progress == Progress::Broken {
        return Err(match status {
            400.. => StatusCode::from_u16(status).unwrap_or(BROKEN),
            errno => status_for_errno(errno.into()),
        });
    }

    let decoded = ResponseHead::decode(&head).map_err(|_| BROKEN)?;
    let mut response = Response::new(Body::default());
    *response.status_mut() = (StatusCode::from_u16(status).ok())
        .filter(|status| !status.is_informational())
        .ok_or(BROKEN)?;
    if let Some(opened) = call.opened.take() {
        response.extensions_mut().insert(opened);
    }
    // The reason belongs to the script's own status, which a failure may have replaced.
    if let (code, reason @ [_, ..]) = split_status(decoded.status_text)
        && code == status
    {
        response
            .extensions_mut()
            .insert(Reason(head.slice_ref(reason)));
    }
    let headers = response.headers_mut();
    let declared_len = copy_headers(&decoded, &head, headers);
    let is_events =
        (headers.get(CONTENT_TYPE)).is_some_and(|kind| is_type(kind.as_bytes(), EVENT_STREAM));

    let whole = matches!(progress, Progress::Answered | Progress::Done);
    let length = match status {
        204 | 304 => {
            if status == 304 {
                headers.remove(CONTENT_TYPE);
            }
            Some(0)
        }
        _ => {
            headers.extend(declared_len.map(|len| (CONTENT_LENGTH, len.into())));
            if is_head { Some(0) } else { declared_len }
        }
    };
    let held_len = held.len() as u64;
    if has_failed || !whole {
        response.extensions_mut().insert(Unfinished);
    }
    let body = if length.map_or(whole, |length| length <= held_len) {
        // A stream that nobody will ever read must end, as if its client had left.
        if !(is_events || is_head) {
            call.discard();
        }
        held.truncate(length.unwrap_or(held_len) as usize);
        Body::Full(held)
    } else {
        let kind = match progress {
            _ if is_events => Kind::Events,
            Progress::More => Kind::Long { status },
            _ => Kind::Flushed,
        };
        match kind {
            Kind::Events => call.mark_endless(),
            Kind::Long { .. } => _ = response.extensions_mut().insert(LongOutput),
            Kind::Flushed => {}
        }
        Relay::start(
            (!whole).then_some(call),
            held,
            length,
            kind,
            buffers.clone(),
        )
    };
    *response.body_mut() = body;
    Ok(response)
}

/// Why a script has given no status, with the one that a client would get.
#[derive(Clone, Copy)]
pub enum Unanswered {
    /// It has had no effect, and may be tried again.
    NotRun(StatusCode),
    Failed(StatusCode),
}

impl Unanswered {
    pub fn status(self) -> StatusCode {
        let (Self::NotRun(status) | Self::Failed(status)) = self;
        status
    }
}

/// Waits for the script's end, and drops its output.
pub async fn receive_status(mut call: Call) -> Result<u16, Unanswered> {
    loop {
        let output = call.next().await.map_err(|failure| match failure {
            Failure::Lost | Failure::CutOff | Failure::Stuck => {
                Unanswered::Failed(failure_status(failure))
            }
            _ => Unanswered::NotRun(failure_status(failure)),
        })?;
        match (output.progress, output.status) {
            (progress, _) if progress.goes_on() => {
                call.grant(output.payload.len() - output.head_len)
            }
            (Progress::Broken, _) | (_, Status::Failed(_)) => {
                return Err(Unanswered::Failed(StatusCode::INTERNAL_SERVER_ERROR));
            }
            (_, status) => return Ok(status.code().clamp(200, 999)),
        }
    }
}

/// Leaves out what describes the connection, and returns the length that the script declared.
fn copy_headers(head: &ResponseHead, bytes: &Bytes, headers: &mut HeaderMap) -> Option<u64> {
    let mut declared_len = None;
    // Room for the server's own headers as well.
    headers.reserve(head.headers.iter().count().min(1000) + 5);
    for (name, value) in head.headers.iter() {
        let parsed_value = HeaderValue::from_maybe_shared(bytes.slice_ref(value));
        let appended = match (HeaderName::from_bytes(name), parsed_value) {
            (Ok(CONTENT_LENGTH), Ok(value)) => {
                declared_len = value.to_str().ok().and_then(|text| text.parse().ok());
                declared_len.is_some()
            }
            (Ok(CONNECTION | TRANSFER_ENCODING), _) => true,
            (Ok(name), _) if name == "keep-alive" => true,
            (Ok(name), Ok(value)) => {
                headers.len() < 10_000 && headers.try_append(name, value).is_ok()
            }
            _ => false,
        };
        if !appended {
            let header = shm_proto::notice::log_text(name);
            tracing::warn!(
                header,
                "Dropped an invalid response header set by the script"
            );
        }
    }
    declared_len
}
