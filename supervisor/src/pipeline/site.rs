//! The phase that finds a request's site, and the answers for a host that none serves.

use http::StatusCode;

use super::{Origin, Pipeline, Sourced, filters, redirect};
use crate::http::{Client, Request, Response, plain};
use crate::sites::{Release, Site};
use crate::telemetry::observation::Observation;

impl Pipeline {
    pub(super) fn refuse_host(&self, request: &mut Request) -> (Response, Observation) {
        let mut observation = self.identifier.identify(request, self.metrics);
        let mut response = (self.screen(request).transpose())
            .unwrap_or(Err(StatusCode::MISDIRECTED_REQUEST))
            .unwrap_or_else(plain);
        filters::finish(request, &observation, &mut response);
        observation.status = Some(response.status().as_u16());
        (response, observation)
    }

    /// For one of `redirect_hosts`. The scheme and the port stay as they were.
    pub(super) fn redirect_host(&self, request: &mut Request, site: &Site) -> Sourced {
        if let Some(refusal) = self.screen(request)? {
            return Ok((refusal, Origin::Server));
        }
        let headers = &request.head.headers;
        let client = Client::new(request.peer, headers, &request.forwarding);
        let port = match (client.secure, client.server_port) {
            (true, 443) | (false, 80) => String::new(),
            (_, port) => format!(":{port}"),
        };
        let scheme = if client.secure { "https" } else { "http" };
        let path = Some(request.head.uri.path()).filter(|path| path.starts_with('/'));
        let host = &site.settings.hosts[0].name;
        let mut response = redirect(
            format!("{scheme}://{host}{port}{}", path.unwrap_or("/")),
            request,
        )?;
        *response.status_mut() = StatusCode::PERMANENT_REDIRECT;
        *response.body_mut() = plain(StatusCode::PERMANENT_REDIRECT).into_body();
        Ok((response, Origin::Server))
    }
}

/// Keeps one site's slow or numerous requests from holding every connection.
pub(super) fn admit(release: &Release, observation: &mut Observation) -> bool {
    let lease = (observation.lease).insert(release.shares.open_requests.lease());
    lease.try_grow(1)
}
