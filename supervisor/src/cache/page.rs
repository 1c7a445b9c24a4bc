//! A stored response.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use headers::{ETag, HeaderMapExt, IfNoneMatch};
use http::header::{
    AGE, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, DATE, ETAG,
    IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED,
};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::policy::{self, Freshness};
use super::purges::{Moment, Subject};
use super::{CACHE_STATUS, CACHE_TAG, CDN_CACHE_CONTROL};
use crate::compression::Codings;
use crate::http::{Body, Reason, Response};

/// What the allocations behind one header take, beside its text.
const HEADER_OVERHEAD: usize = 128;

/// These describe one request or one connection.
const NOT_STORED: [&str; 14] = [
    "age",
    "content-length",
    "proxy-authenticate",
    "proxy-authentication-info",
    "proxy-authorization",
    "proxy-connection",
    "server-timing",
    "te",
    "traceparent",
    "traceresponse",
    "tracestate",
    "upgrade",
    "x-correlation-id",
    "x-request-id",
];

pub(super) struct StoredPage {
    pub(super) status: StatusCode,
    reason: Option<Reason>,
    headers: Box<[(HeaderName, HeaderValue)]>,
    /// Those that only the cache reads, for the next validation.
    own_headers: Box<[(HeaderName, HeaderValue)]>,
    pub(super) body: Arc<Codings>,
    pub(super) freshness: Freshness,
    received: Instant,
    /// When its script began, and the purges that concern it.
    pub(super) begun: Moment,
    pub(super) subjects: Box<[Subject]>,
}

impl StoredPage {
    pub(super) fn new(
        response: &Response,
        body: Arc<Codings>,
        freshness: Freshness,
        begun: Moment,
        subjects: Box<[Subject]>,
    ) -> Self {
        // Copies, since the originals keep the whole of the worker's frame in memory.
        let (own_headers, mut headers): (Vec<_>, Vec<_>) = (response.headers().iter())
            .filter(|(name, _)| !NOT_STORED.contains(&name.as_str()))
            .filter_map(|(name, value)| Some((name.clone(), value.as_bytes().try_into().ok()?)))
            .partition(|(name, _)| name == CACHE_TAG || name == CDN_CACHE_CONTROL);
        if !response.headers().contains_key(DATE) {
            let now = httpdate::fmt_http_date(SystemTime::now());
            headers.extend(now.try_into().map(|now| (DATE, now)));
        }
        let reason = response.extensions().get::<Reason>();
        Self {
            status: response.status(),
            reason: reason.map(|it| Reason(Bytes::copy_from_slice(&it.0))),
            headers: headers.into(),
            own_headers: own_headers.into(),
            body,
            freshness,
            received: Instant::now(),
            begun,
            subjects,
        }
    }

    pub(super) fn size(&self) -> usize {
        let headers = (self.headers.iter().chain(&self.own_headers))
            .map(|(name, value)| HEADER_OVERHEAD + name.as_str().len() + value.len());
        let reason = self.reason.as_ref().map_or(0, |it| it.0.len());
        let parts = headers.sum::<usize>() + reason + size_of_val(&*self.subjects);
        size_of::<Self>() + parts + self.body.size()
    }

    pub(super) fn age(&self) -> Duration {
        self.freshness.initial_age + self.received.elapsed()
    }

    /// Whether its lifetime, and `grace` after that, have yet to end.
    pub(super) fn lasts(&self, grace: Duration) -> bool {
        self.age() < self.freshness.lifetime + grace
    }

    /// With room for the headers that the server adds.
    pub(super) fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(self.headers.len() + 10);
        for (name, value) in &self.headers {
            headers.append(name, value.clone());
        }
        headers
    }

    fn response(&self) -> Response {
        let mut response = Response::new(Body::Full(self.body.plain.clone()));
        *response.status_mut() = self.status;
        *response.headers_mut() = self.headers();
        if let Some(reason) = &self.reason {
            response.extensions_mut().insert(reason.clone());
        }
        response.extensions_mut().insert(self.body.clone());
        response
    }

    pub(super) fn answer(&self, request: &HeaderMap, status: &'static str) -> Response {
        let mut response = self.response();
        let headers = response.headers_mut();
        headers.insert(AGE, self.age().as_secs().into());
        headers.append(CACHE_STATUS, HeaderValue::from_static(status));
        heed_conditions(request, &mut response);
        response
    }

    /// The headers with which a script can confirm this page.
    pub(super) fn conditions(&self) -> impl Iterator<Item = (HeaderName, HeaderValue)> {
        (self.headers.iter()).filter_map(|(name, value)| match *name {
            ETAG => Some((IF_NONE_MATCH, value.clone())),
            LAST_MODIFIED => Some((IF_MODIFIED_SINCE, value.clone())),
            _ => None,
        })
    }

    /// The whole response that a script's 304 stands for.
    pub(super) fn confirmed_by(&self, mut update: HeaderMap) -> Response {
        let digest = HeaderName::from_static("content-md5");
        for describes_the_body in [
            CONTENT_ENCODING,
            CONTENT_LENGTH,
            CONTENT_RANGE,
            ETAG,
            digest,
        ] {
            update.remove(describes_the_body);
        }
        let mut response = self.response();
        let headers = response.headers_mut();
        headers.remove(DATE);
        for (name, value) in &self.own_headers {
            headers.append(name, value.clone());
        }
        headers.extend(update);
        response
    }
}

/// Turns the response into a 304 if the client has it already.
pub(super) fn heed_conditions(request: &HeaderMap, response: &mut Response) {
    if response.status() == StatusCode::OK && is_known(request, response.headers()) {
        *response.status_mut() = StatusCode::NOT_MODIFIED;
        *response.body_mut() = Body::default();
        response.extensions_mut().clear();
        for name in [CONTENT_TYPE, CONTENT_LENGTH, CONTENT_ENCODING] {
            response.headers_mut().remove(name);
        }
    }
}

fn is_known(request: &HeaderMap, response: &HeaderMap) -> bool {
    if request.contains_key(IF_NONE_MATCH) {
        return (request.typed_get::<IfNoneMatch>())
            .zip(response.typed_get::<ETag>())
            .is_some_and(|(known, etag)| !known.precondition_passes(&etag));
    }
    // `Date` does not stand in for `Last-Modified`, since a page can change within its second.
    policy::date_in(request, IF_MODIFIED_SINCE).is_some_and(|since| {
        policy::date_in(response, LAST_MODIFIED).is_some_and(|modified| modified <= since)
    })
}
