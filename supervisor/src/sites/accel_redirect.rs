//! `X-Accel-Redirect`: the script decides who may have a file, and the server sends it.

use http::header::{CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use crate::http::{Answer, Response};
use crate::sites::routing::Root;
use crate::static_files::send_private;

pub const X_ACCEL_REDIRECT: HeaderName = HeaderName::from_static("x-accel-redirect");

/// What PHP and frameworks send for a script that sets no type. An upload must not become a page.
const UNCHOSEN_TYPE: &[u8] = b"text/html; charset=UTF-8";

pub fn follow(root: &Root, request: &HeaderMap, script: Response) -> Answer {
    let mut headers = script.into_parts().0.headers;
    let target = headers
        .remove(X_ACCEL_REDIRECT)
        .ok_or(StatusCode::NOT_FOUND)?;
    let path = str::from_utf8(target.as_bytes())
        .ok()
        .and_then(|target| target.split('?').next());
    let found = path
        .and_then(|path| root.private_file(path))
        .ok_or(StatusCode::NOT_FOUND)?;
    let mut response = send_private(request, &found)?;
    if response.status().is_client_error() {
        return Ok(response);
    }
    for describes_the_dropped_body in [CONTENT_LENGTH, CONTENT_ENCODING, CONTENT_RANGE] {
        headers.remove(describes_the_dropped_body);
    }
    let chosen_type = (headers.remove(CONTENT_TYPE))
        .filter(|kind| !kind.as_bytes().eq_ignore_ascii_case(UNCHOSEN_TYPE));
    headers
        .entry(CACHE_CONTROL)
        .or_insert(HeaderValue::from_static("private, no-store"));
    headers.extend(std::mem::take(response.headers_mut()));
    if let (Some(chosen), Some(guessed)) = (chosen_type, headers.get_mut(CONTENT_TYPE)) {
        *guessed = chosen;
    }
    *response.headers_mut() = headers;
    Ok(response)
}
