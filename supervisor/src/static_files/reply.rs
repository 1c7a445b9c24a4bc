//! Turns a file into the response that a request's conditions, range and codings ask for.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{
    ACCEPT_RANGES, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, ETAG, LAST_MODIFIED,
};
use http::{HeaderMap, HeaderValue, StatusCode};

use super::conditions::{self, Wanted};
use super::description::Description;
use crate::compression::{self, Compression};
use crate::config::Coding;
use crate::disk;
use crate::http::{Body, Response, plain};

pub(super) enum Content {
    Memory(Bytes),
    Disk(Arc<File>),
}

/// A response in the making.
pub(super) struct Reply<'a> {
    request: &'a HeaderMap,
    file: &'a Description,
    pub(super) headers: HeaderMap,
    has_validators: bool,
    /// The answer to a precondition that has failed.
    pub(super) unmet: Option<StatusCode>,
    /// What this client would get the file in.
    pub(super) coding: Option<Coding>,
}

impl<'a> Reply<'a> {
    pub(super) fn new(request: &'a HeaderMap, file: &'a Description, has_validators: bool) -> Self {
        let mut headers = HeaderMap::with_capacity(12);
        let unmet = conditions::unmet(request, file, has_validators);
        if unmet.is_none() {
            headers.insert(CONTENT_TYPE, file.content_type.clone());
            headers.insert(ACCEPT_RANGES, const { HeaderValue::from_static("bytes") });
        }
        if has_validators {
            headers.insert(ETAG, file.etag.clone());
            headers.insert(LAST_MODIFIED, file.last_modified.clone());
        }
        Self {
            request,
            file,
            headers,
            has_validators,
            unmet,
            coding: None,
        }
    }

    pub(super) async fn finish(self, source: Content, compression: &Compression) -> Response {
        if let (Some(coding), Content::Memory(content), None) = (self.coding, &source, self.unmet)
            && let Some(encoded) = compression.compress(coding, content.clone()).await
        {
            return self.encoded(coding, encoded, compression);
        }
        self.unencoded(source)
    }

    pub(super) fn encoded(mut self, coding: Coding, content: Bytes, by: &Compression) -> Response {
        by.mark_encoded(&mut self.headers, coding);
        self.with(StatusCode::OK, Body::Full(content))
    }

    pub(super) fn unencoded(mut self, source: Content) -> Response {
        match self.unmet {
            Some(StatusCode::NOT_MODIFIED) => {
                if self.coding.is_some() {
                    compression::weaken_etag(&mut self.headers);
                }
                return self.with(StatusCode::NOT_MODIFIED, Body::default());
            }
            Some(status) => return plain(status),
            None => {}
        }
        // A client that may hold part of an encoded copy must not continue it with plain bytes.
        let wanted = match self.coding {
            Some(_) => Wanted::Whole,
            None => conditions::wanted(self.request, self.file, self.has_validators),
        };
        let len = self.file.len;
        let content_range =
            |range: String| HeaderValue::try_from(format!("bytes {range}/{len}")).expect("ASCII");
        let (status, part) = match wanted {
            Wanted::Whole => (StatusCode::OK, 0..len),
            Wanted::Part(part) => {
                self.headers.insert(
                    CONTENT_RANGE,
                    content_range(format!("{}-{}", part.start, part.end - 1)),
                );
                (StatusCode::PARTIAL_CONTENT, part)
            }
            Wanted::Unsatisfiable => {
                let mut response = plain(StatusCode::RANGE_NOT_SATISFIABLE);
                response
                    .headers_mut()
                    .insert(CONTENT_RANGE, content_range("*".into()));
                return response;
            }
        };
        let body = match source {
            Content::Memory(content) if !content.is_empty() => {
                Body::Full(content.slice(part.start as usize..part.end as usize))
            }
            source => {
                self.headers
                    .insert(CONTENT_LENGTH, (part.end - part.start).into());
                match source {
                    Content::Disk(file) => stream(file, part),
                    Content::Memory(_) => Body::default(),
                }
            }
        };
        self.with(status, body)
    }

    fn with(self, status: StatusCode, body: Body) -> Response {
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = (status, self.headers);
        response
    }
}

fn stream(file: Arc<File>, part: Range<u64>) -> Body {
    const CHUNK: u64 = 256 * 1024;
    Body::stream(futures_util::stream::try_unfold(
        (file, part),
        |(file, mut part)| async move {
            if part.is_empty() {
                return Ok(None);
            }
            let chunk =
                disk::read(&file, part.start, CHUNK.min(part.end - part.start) as usize).await?;
            part.start += chunk.len() as u64;
            Ok(Some((chunk, (file, part))))
        },
    ))
}
