//! What is done to a response before it is sent, in order. A new filter is one more step here.

pub(super) mod alt_svc;
mod security_headers;

use http::header::{CONNECTION, CONTENT_LENGTH};
use http::{HeaderValue, Method, Version};

use super::Origin;
use super::request_id::X_REQUEST_ID;
use crate::http::{NO_ID, Request, Response, unindexed};
use crate::sites::Site;
use crate::telemetry::observation::Observation;

pub(super) async fn apply(
    request: &mut Request<'_>,
    observation: &Observation,
    site: &Site,
    origin: Origin,
    response: &mut Response,
) {
    site.rules.set_headers(request, response);
    let head = &request.head;
    if origin != Origin::File || response.status().is_client_error() {
        site.error_pages.apply(response, origin == Origin::Script);
        site.compression.apply(&head.headers, response).await;
    }
    finish(request, observation, response);
    security_headers::add(response.headers_mut(), site.settings.frame_options);
}

/// What a response needs even if no site has given it.
pub(super) fn finish(request: &mut Request, observation: &Observation, response: &mut Response) {
    let head = &request.head;
    if head.method == Method::HEAD
        && let Some(len @ 1..) = std::mem::take(response.body_mut()).known_len()
    {
        response.headers_mut().insert(CONTENT_LENGTH, len.into());
    }
    let headers = response.headers_mut();
    if (request.peer.surplus || head.method == Method::CONNECT) && head.version < Version::HTTP_2 {
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    // Moved, since a copy would allocate.
    headers.insert(
        X_REQUEST_ID,
        unindexed(std::mem::replace(&mut request.id, NO_ID)),
    );
    observation.trace.iter().for_each(|it| it.add_to(headers));
}
