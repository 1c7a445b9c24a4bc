//! Requests, responses and their bodies, apart from any protocol.

mod body;
mod client;
mod handover;
mod host_map;
mod request;

use std::borrow::Cow;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, StatusCode, Version};

pub use body::Body;
pub use client::{Client, Forwarding, Peer, split_host};
pub use handover::{EarlyHints, Successor, Upgraded};
pub use host_map::HostMap;
pub use request::{NO_ID, NoBody, Request, RequestBody, TargetAsSent};

const fn status(code: u16) -> StatusCode {
    match StatusCode::from_u16(code) {
        Ok(status) => status,
        Err(_) => panic!("not a status"),
    }
}

pub const OVERLOADED: StatusCode = status(529);

/// Recorded for a request whose client left before its answer. It is never sent.
pub const CLIENT_CLOSED: StatusCode = status(499);

/// How long a client may go without sending or taking any of a body.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(60);

pub type Response = http::Response<Body>;

/// A response, or the status of one of the server's own errors.
pub type Answer = Result<Response, StatusCode>;

/// In a response's extensions, the text that replaces the usual one for its status.
#[derive(Clone)]
pub struct Reason(pub Bytes);

/// One of the server's own answers, such as `404 Not Found`.
pub fn plain(status: StatusCode) -> Response {
    const OVERLOADED_REASON: &str = "Site is overloaded";
    let reason = match status {
        OVERLOADED => OVERLOADED_REASON,
        _ => status.canonical_reason().unwrap_or("Error"),
    };
    let text = format!("{} {reason}", status.as_str());
    let mut response = Response::new(Body::Full(text.into()));
    *response.status_mut() = status;
    (response.headers_mut()).insert(
        CONTENT_TYPE,
        HeaderValue::from_static("text/plain; charset=utf-8"),
    );
    if status == OVERLOADED {
        response.extensions_mut().insert(Reason(reason.into()));
        response.headers_mut().insert(RETRY_AFTER, 3.into());
    } else if status == StatusCode::SERVICE_UNAVAILABLE {
        response.headers_mut().insert(RETRY_AFTER, 5.into());
    }
    response
}

/// For a script or a file that cannot be opened or read.
pub fn status_for_errno(errno: i32) -> StatusCode {
    match errno {
        libc::ENOENT | libc::ENOTDIR | libc::ELOOP => StatusCode::NOT_FOUND,
        libc::EACCES => StatusCode::FORBIDDEN,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

/// For a value that will hardly come again. HTTP/2 would keep it in its table of recent headers,
/// and compare each later value of that name with all that are there.
pub fn unindexed(mut value: HeaderValue) -> HeaderValue {
    value.set_sensitive(true);
    value
}

pub fn protocol(version: Version) -> &'static [u8] {
    match version {
        Version::HTTP_10 => b"HTTP/1.0",
        Version::HTTP_2 => b"HTTP/2.0",
        Version::HTTP_3 => b"HTTP/3.0",
        _ => b"HTTP/1.1",
    }
}

/// What follows the first `?` of a target.
pub fn query_of(target: &[u8]) -> &[u8] {
    target
        .splitn(2, |&byte| byte == b'?')
        .nth(1)
        .unwrap_or_default()
}

pub fn query_parameter<'a>(query: &'a str, name: &str) -> Option<Cow<'a, str>> {
    form_urlencoded::parse(query.as_bytes()).find_map(|(key, value)| (key == name).then_some(value))
}
