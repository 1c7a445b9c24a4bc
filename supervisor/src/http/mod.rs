//! HTTP as clients see it.

mod accel_redirect;
mod body;
mod client;
mod error_pages;
mod handler;
mod proxies;
mod rate_limit;
mod request_id;
mod security_headers;
mod site;
mod validate;

use std::borrow::Cow;
use std::time::Duration;

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use hyper::ext::ReasonPhrase;

use crate::recording::Recording;
use crate::traces::TraceContext;
pub use body::Body;
pub use client::{Client, Peer};
pub use handler::Handler;
pub use proxies::{ProxyHeader, TrustedProxies};
pub use security_headers::Framing;
pub use site::Site;
pub use validate::TargetAsSent;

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

/// A valid request.
pub struct Request<'a> {
    pub head: &'a Parts,
    pub target: Cow<'a, [u8]>,
    pub id: &'a HeaderValue,
    pub peer: &'a Peer,
    pub client: Client<'a>,
    pub trace: Option<&'a TraceContext>,
    pub recording: Option<&'a Recording>,
}

/// One of the server's own answers, such as `404 Not Found`.
pub fn plain(status: StatusCode) -> Response {
    const OVERLOADED_REASON: &str = "Site is overloaded";
    let reason = if status == OVERLOADED {
        Some(OVERLOADED_REASON)
    } else {
        status.canonical_reason()
    };
    let text = format!("{} {}", status.as_str(), reason.unwrap_or("Error"));
    let mut response = Response::new(Body::Full(text.into()));
    *response.status_mut() = status;
    (response.headers_mut()).insert(
        CONTENT_TYPE,
        HeaderValue::from_static("text/plain; charset=utf-8"),
    );
    if status == OVERLOADED {
        response
            .extensions_mut()
            .insert(ReasonPhrase::from_static(OVERLOADED_REASON.as_bytes()));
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
