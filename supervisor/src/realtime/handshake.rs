//! The opening of a WebSocket, as in RFC 6455, section 4.2.

use headers::{HeaderMapExt, SecWebsocketAccept, SecWebsocketKey, SecWebsocketVersion};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, ORIGIN, SEC_WEBSOCKET_PROTOCOL, UPGRADE};
use http::{HeaderValue, Method, StatusCode, Version};

use crate::config::{Origins, WebOrigin};
use crate::http::{Body, Client, Reason, Request, Response, Successor, plain};

pub fn is_upgrade(request: &Request) -> bool {
    let head = &request.head;
    (head.headers.get(UPGRADE)).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"websocket"))
        && (&head.method, head.version) == (&Method::GET, Version::HTTP_11)
        && request.body.is_empty()
}

/// An upgrade that is well-formed, and comes from a page that may make it.
pub struct Handshake(SecWebsocketAccept);

impl Handshake {
    /// The error is the answer.
    pub fn check(request: &Request, origins: &Origins) -> Result<Self, Box<Response>> {
        let headers = &request.head.headers;
        let connection = headers.typed_get::<headers::Connection>();
        let key = (headers.typed_get::<SecWebsocketKey>())
            .filter(|_| connection.is_some_and(|it| it.contains(UPGRADE)))
            .ok_or_else(|| plain(StatusCode::BAD_REQUEST))?;
        if headers.typed_get() != Some(SecWebsocketVersion::V13) {
            let mut refusal = plain(StatusCode::UPGRADE_REQUIRED);
            refusal.headers_mut().typed_insert(SecWebsocketVersion::V13);
            return Err(refusal.into());
        }
        // Only a browser sends it, and only a browser adds its user's cookies for another's page.
        for origin in headers.get_all(ORIGIN) {
            let page = origin.to_str().ok().and_then(WebOrigin::parse);
            let client = Client::new(request.peer, headers, &request.forwarding);
            if !page.as_ref().is_some_and(|it| is_own(it, &client)) && !origins.allow(page.as_ref())
            {
                let origin = shm_proto::spans::shorten(origin.as_bytes(), 256);
                tracing::warn!(
                    origin,
                    "Refused a WebSocket from another origin; WEBSOCKET_ORIGINS can allow it"
                );
                return Err(plain(StatusCode::FORBIDDEN).into());
            }
        }
        Ok(Self(key.into()))
    }

    /// Makes a 101 of `response`, which keeps its cookies and other headers.
    pub fn accept(self, response: &mut Response, protocol: Option<&str>, successor: Successor) {
        *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
        *response.body_mut() = Body::Upgrade(successor);
        response.extensions_mut().remove::<Reason>();
        let headers = response.headers_mut();
        for name in [CONTENT_LENGTH, CONTENT_TYPE, SEC_WEBSOCKET_PROTOCOL] {
            headers.remove(name);
        }
        headers.typed_insert(headers::Connection::upgrade());
        headers.typed_insert(headers::Upgrade::websocket());
        headers.typed_insert(self.0);
        let protocol = protocol.and_then(|it| HeaderValue::from_str(it).ok());
        headers.extend(protocol.map(|it| (SEC_WEBSOCKET_PROTOCOL, it)));
    }
}

fn is_own(page: &WebOrigin, client: &Client) -> bool {
    let has_port = |port| page.port == Some(port);
    let is_here = match (page.scheme.as_str(), client.secure) {
        ("http", false) | ("https", true) => has_port(client.server_port),
        // A proxy has ended TLS without saying so.
        ("https", false) => {
            has_port(client.server_port) || (client.server_port == 80 && has_port(443))
        }
        _ => false,
    };
    is_here && (client.server_name.trim_end_matches('.')).eq_ignore_ascii_case(&page.host)
}
