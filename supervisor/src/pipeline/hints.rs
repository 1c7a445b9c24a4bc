//! What a script's 103 response may tell its client.

use http::header::{CONTENT_LENGTH, SET_COOKIE};
use http::{HeaderMap, HeaderName, StatusCode};

use crate::cache::{CACHE_TAG, CDN_CACHE_CONTROL};
use crate::http::{EarlyHints, Request, Response};
use crate::sites::Site;
use crate::sites::accel_redirect::X_ACCEL_REDIRECT;
use crate::sites::ruling::Ruling;

/// A cookie is among them since the run that set it may be one whose response the page cache drops,
/// and since a CDN may repeat hints to other visitors. The rest is for the body or for this server.
static WITHHELD: [HeaderName; 5] = [
    SET_COOKIE,
    CONTENT_LENGTH,
    X_ACCEL_REDIRECT,
    CACHE_TAG,
    CDN_CACHE_CONTROL,
];

/// The rules that will shape the response to a request.
#[derive(Clone, Copy)]
pub(super) struct HeadRules<'a, 'r> {
    pub(super) request: &'a Request<'r>,
    pub(super) site: &'a Site,
    pub(super) ruling: Option<&'a Ruling>,
}

impl HeadRules<'_, '_> {
    /// Tries them on a copy of a script's head.
    pub(super) fn try_on(&self, status: StatusCode, headers: &HeaderMap) -> HeaderMap {
        let mut copy = Response::default();
        (*copy.status_mut(), *copy.headers_mut()) = (status, headers.clone());
        if let Some(ruling) = self.ruling {
            Box::new(ruling.clone()).finish(self.request, None, &mut copy);
        }
        self.site.rules.set_headers(self.request, &mut copy);
        copy.into_parts().0.headers
    }
}

/// What a rule removes from a page, or changes in it, must not leave with its hints either.
impl EarlyHints for HeadRules<'_, '_> {
    fn send(&self, of_script: HeaderMap) {
        let Some(client) = self.request.early_hints else {
            return;
        };
        let shaped = self.try_on(StatusCode::OK, &of_script);
        let hints: HeaderMap = (shaped.iter())
            .filter(|(name, _)| of_script.contains_key(*name) && !WITHHELD.contains(name))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        if !hints.is_empty() {
            client.send(hints);
        }
    }
}
