//! The phases that every request goes through: identify, site, rules, resolve, file or PHP, filters
//! and log.

mod filters;
mod hosts;
mod https;
mod identify;
mod proxies;
mod rate_limit;
mod request_id;
mod script;
mod site;
mod validate;

use std::sync::Arc;

use arc_swap::ArcSwap;
use http::header::LOCATION;
use http::{HeaderValue, StatusCode};

use crate::certificates::Certificates;
use crate::config::Config;
use crate::http::{Answer, CLIENT_CLOSED, OVERLOADED, Request, Response, plain};
use crate::sites::Release;
use crate::sites::routing::Route;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::observation::Observation;
use crate::telemetry::{Telemetry, site_label};
pub use hosts::Sites;
use identify::Identifier;
use rate_limit::RateLimiter;

/// Where a response comes from, which decides what filters apply to it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Server,
    Script,
    /// Compressed already, if at all.
    File,
}

type Sourced = Result<(Response, Origin), StatusCode>;

pub struct Pipeline {
    pub sites: ArcSwap<Sites>,
    pub certificates: Arc<Certificates>,
    identifier: Identifier,
    rate_limiter: Option<RateLimiter>,
    /// For requests that no site answers.
    metrics: &'static Metrics,
}

impl Pipeline {
    pub fn new(
        config: &Config,
        sites: Sites,
        certificates: Certificates,
        telemetry: &Telemetry,
    ) -> Self {
        Self {
            sites: ArcSwap::from_pointee(sites),
            certificates: certificates.into(),
            identifier: Identifier::new(config, telemetry),
            rate_limiter: RateLimiter::new(&config.listener, telemetry.metrics),
            metrics: telemetry.metrics,
        }
    }

    /// `None` if the client left in the middle of its request. The request is logged when the
    /// observation is dropped, which the caller does after the response's last byte.
    pub async fn handle(&self, request: &mut Request<'_>) -> Option<(Response, Observation)> {
        let chosen = {
            let sites = self.sites.load();
            let choice = sites.choose(&request.head);
            choice.map(|it| (it.release.clone(), it.redirects, sites.all().len() > 1))
        };
        let Some((mut release, redirects, has_rivals)) = chosen else {
            return Some(self.refuse_host(request));
        };
        let metrics = release.site.metrics;
        let mut observation = self.identifier.identify(request, metrics);
        let answer = if has_rivals && !site::admit(&release, &mut observation) {
            Err(OVERLOADED)
        } else if redirects {
            self.redirect_host(request, &release.site)
        } else {
            let answer = std::pin::pin!(self.answer(request, &observation, &mut release));
            site_label::during(metrics.site, answer).await
        };
        let (mut response, origin) = match answer {
            Err(CLIENT_CLOSED) => return None,
            answer => answer.unwrap_or_else(|status| (plain(status), Origin::Server)),
        };
        filters::apply(request, &observation, &release.site, origin, &mut response).await;
        observation.status = Some(response.status().as_u16());
        Some((response, observation))
    }

    async fn answer(
        &self,
        request: &mut Request<'_>,
        observation: &Observation,
        release: &mut Arc<Release>,
    ) -> Sourced {
        if let Some(refusal) = self.apply_rules(request)? {
            return Ok((refusal, Origin::Server));
        }
        let route = release.site.router.route(request.head.uri.path());
        if !matches!(route, Ok(Route::Script(_))) && !request.body.is_empty() {
            let mut limit = script::body_limit(&request.head, release);
            limit.admit(request.body.announced_len()).await?;
        }
        match route? {
            Route::Script(script) => self.run(request, observation, release, script).await,
            Route::File(file) => {
                let response = release.site.static_files.serve(&request.head, &file);
                Ok((response.await?, Origin::File))
            }
            Route::Redirect(path) => Ok((redirect(path, request)?, Origin::Server)),
        }
    }

    /// What may refuse or redirect a request before its path is looked at.
    fn apply_rules(&self, request: &mut Request) -> Result<Option<Response>, StatusCode> {
        match (self.rate_limiter.as_ref()).and_then(|it| it.refusal(request.client_ip())) {
            _ if request.peer.surplus => Err(OVERLOADED),
            None => {
                validate::check(&mut request.head)?;
                https::intercept(&self.certificates, request).transpose()
            }
            refusal => Ok(refusal),
        }
    }
}

fn redirect(mut location: String, request: &Request) -> Answer {
    location.extend((request.head.uri.query().into_iter()).flat_map(|query| ["?", query]));
    let location = HeaderValue::try_from(location).map_err(|_| StatusCode::BAD_REQUEST)?;
    let mut response = plain(StatusCode::MOVED_PERMANENTLY);
    response.headers_mut().insert(LOCATION, location);
    Ok(response)
}
