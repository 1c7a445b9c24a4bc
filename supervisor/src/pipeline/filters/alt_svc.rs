//! Tells clients that they can use HTTP/3, unless the application has decided for itself.

use http::HeaderValue;
use http::header::ALT_SVC;

use crate::http::{Client, Request, Response};

pub fn add(request: &Request, response: &mut Response) {
    // A proxy would pass the offer on to clients that cannot reach us.
    if !request.peer.secure || request.forwarding.is_proxied {
        return;
    }
    // The port that the client has asked for, since a container's own may be mapped to another.
    let client = Client::new(request.peer, &request.head.headers, &request.forwarding);
    let offer = match client.server_port {
        443 => Ok(const { HeaderValue::from_static("h3=\":443\"; ma=86400") }),
        port => format!("h3=\":{port}\"; ma=86400").try_into(),
    };
    if let Ok(offer) = offer {
        response.headers_mut().entry(ALT_SVC).or_insert(offer);
    }
}
