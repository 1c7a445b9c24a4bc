//! What automatic HTTPS does with a plain request: it answers a challenge, or redirects.

use http::header::LOCATION;
use http::{HeaderValue, StatusCode};

use crate::certificates::Certificates;
use crate::http::{Answer, Body, Client, Request, plain};

const CHALLENGE_PATH: &str = "/.well-known/acme-challenge/";

/// `None` if the request goes on to its site.
pub(super) fn intercept(certificates: &Certificates, request: &Request) -> Option<Answer> {
    // Also over TLS, where a proxy in front may have redirected the authority.
    if let Some(token) = request.head.uri.path().strip_prefix(CHALLENGE_PATH)
        && let Some(answer) = certificates.challenge_answer(token)
    {
        let mut response = plain(StatusCode::OK);
        *response.body_mut() = Body::Full(answer.into());
        return Some(Ok(response));
    }
    if !is_known_to_be_plain(request) {
        return None;
    }
    let client = || Client::new(request.peer, &request.head.headers, &request.forwarding);
    let port = certificates.redirect_port(|| client().server_name)?;
    Some(redirect(request, &client(), port))
}

/// A proxy that does not name the scheme may have ended TLS, and a redirect would then loop.
fn is_known_to_be_plain(request: &Request) -> bool {
    let forwarding = &request.forwarding;
    match forwarding.secure {
        Some(secure) => !secure,
        None => !request.peer.secure && !forwarding.is_proxied,
    }
}

fn redirect(request: &Request, client: &Client, listener_port: u16) -> Answer {
    let mut location = format!("https://{}", client.server_name).into_bytes();
    // Whoever has come through port 80 or a proxy finds HTTPS on 443, however that is mapped to us.
    if client.server_port != 80 && !request.forwarding.is_proxied && listener_port != 443 {
        location.extend(format!(":{listener_port}").bytes());
    }
    let target = request.target();
    location.extend(if target.starts_with(b"/") {
        &*target
    } else {
        b"/"
    });
    let location = HeaderValue::try_from(location).map_err(|_| StatusCode::BAD_REQUEST)?;
    let mut response = plain(StatusCode::PERMANENT_REDIRECT);
    response.headers_mut().insert(LOCATION, location);
    Ok(response)
}
