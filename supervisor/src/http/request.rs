//! A request as the pipeline sees it, whichever protocol has brought it.

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::atomic::AtomicBool;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, StatusCode, Uri};

use super::{EarlyHints, Forwarding, Peer};

pub const NO_ID: HeaderValue = HeaderValue::from_static("");

pub struct Request<'a> {
    pub head: Parts,
    pub body: &'a mut dyn RequestBody,
    pub peer: &'a Peer,
    pub early_hints: Option<&'a dyn EarlyHints>,
    /// Set once the pool has the request, after which dropping its future no longer loses it.
    pub submitted: &'a AtomicBool,
    /// These two are empty until the request has been identified.
    pub id: HeaderValue,
    pub forwarding: Forwarding,
}

pub trait RequestBody: Send + Sync {
    fn is_empty(&self) -> bool;
    /// 0 if the client has not said how long it is.
    fn announced_len(&self) -> u64;
    /// An error is the status to answer with.
    fn poll_chunk(&mut self, cx: &mut Context) -> Poll<Option<Result<Bytes, StatusCode>>>;
}

pub struct NoBody;

impl RequestBody for NoBody {
    fn is_empty(&self) -> bool {
        true
    }

    fn announced_len(&self) -> u64 {
        0
    }

    fn poll_chunk(&mut self, _: &mut Context) -> Poll<Option<Result<Bytes, StatusCode>>> {
        Poll::Ready(None)
    }
}

/// The target of a request whose `uri` has had some bytes encoded.
#[derive(Clone)]
pub struct TargetAsSent {
    pub uri: Uri,
    pub sent: Vec<u8>,
}

impl Request<'_> {
    pub fn client_ip(&self) -> IpAddr {
        self.forwarding.client.unwrap_or(self.peer.address).ip()
    }

    /// Path and query as sent. An absolute target with an empty path gets `/`.
    pub fn target(&self) -> Cow<'_, [u8]> {
        let head = &self.head;
        // The profiler may have taken its token out since.
        if let Some(target) =
            (head.extensions.get::<TargetAsSent>()).filter(|it| it.uri == head.uri)
        {
            return target.sent.as_slice().into();
        }
        match (head.uri.path_and_query()).map_or("/", |target| target.as_str()) {
            query if query.starts_with('?') => format!("/{query}").into_bytes().into(),
            target => target.as_bytes().into(),
        }
    }
}
