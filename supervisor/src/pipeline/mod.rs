//! The phases that every request goes through: identify, site, screen, rules and resolve, file or
//! cache and PHP, filters and log.

mod cached;
mod filters;
mod hints;
mod hosts;
mod https;
mod identify;
mod proxies;
mod pusher;
mod rate_limit;
mod request_id;
mod script;
mod site;
mod validate;
mod websocket;

use std::borrow::Cow;
use std::sync::Arc;

use arc_swap::ArcSwap;
use http::header::LOCATION;
use http::{HeaderValue, StatusCode};

use crate::certificates::Certificates;
use crate::config::Config;
use crate::http::{Answer, CLIENT_CLOSED, OVERLOADED, Request, Response, plain};
use crate::php::Received;
use crate::realtime;
use crate::sites::routing::Route;
use crate::sites::{Release, wordpress};
use crate::telemetry::metrics::Metrics;
use crate::telemetry::observation::Observation;
use crate::telemetry::{Telemetry, site_label};
use cached::CachedScript;
use hints::HeadRules;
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
    offers_http3: bool,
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
            offers_http3: config.listener.tls.http3,
            metrics: telemetry.metrics,
        }
    }

    /// `None` if the client left in the middle of its request. The request is logged when the
    /// observation is dropped, which the caller does after the response's last byte.
    pub async fn handle(
        self: &Arc<Self>,
        request: &mut Request<'_>,
    ) -> Option<(Response, Observation)> {
        let size_check = validate::limit_header_names(&mut request.head);
        let chosen = {
            let sites = self.sites.load();
            let choice = sites.choose(&request.head);
            choice.map(|it| (it.release.clone(), it.redirects, sites.are_rivals()))
        };
        let Some((mut release, redirects, has_rivals)) = chosen else {
            return Some(self.refuse_host(request));
        };
        let metrics = release.site.metrics;
        let mut observation = self.identifier.identify(request, metrics);
        let answer = if let Err(status) = size_check {
            Err(status)
        } else if has_rivals && !site::admit(&release, &mut observation) {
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
        if self.offers_http3 {
            filters::alt_svc::add(request, &mut response);
        }
        observation.status = Some(response.status().as_u16());
        Some((response, observation))
    }

    async fn answer(
        self: &Arc<Self>,
        request: &mut Request<'_>,
        observation: &Observation,
        release: &mut Arc<Release>,
    ) -> Sourced {
        if let Some(refusal) = self.screen(request)? {
            return Ok((refusal, Origin::Server));
        }
        if let Some(path) =
            realtime::pusher::PusherPath::of(request, &release.site.settings.realtime)
        {
            // Boxed, to keep the future of every other request small.
            return Box::pin(pusher::answer(path, request, release)).await;
        }
        let (mut routed, mut ruling) = release.site.resolve(request, false).await;
        let mut body = Received::Inline(Vec::new());
        if !request.body.is_empty() {
            // Boxed, to keep the future of a request without a body small.
            body = Box::pin(self.receive(request, release, &routed, ruling.as_deref())).await?;
            // An upload can outlast the generation that it was routed to.
            let current = (self.sites.load().choose(&request.head)).map(|it| it.release.clone());
            if let Some(current) = current
                && !Arc::ptr_eq(&current, release)
                && current.site.settings.name() == release.site.settings.name()
                && matches!(routed, Ok(Route::Script(_)))
            {
                (routed, ruling) = Box::pin(current.site.resolve(request, false)).await;
                *release = current;
            }
        }
        let (mut response, origin) = match &routed {
            Ok(Route::Script(script)) => {
                let adjustments = ruling
                    .as_ref()
                    .map(|it| it.for_script())
                    .unwrap_or_default();
                match &release.site.cache {
                    _ if realtime::is_upgrade(request) && adjustments.error.is_none() => {
                        Box::pin(self.upgrade(request, observation, release, script, adjustments))
                            .await?
                    }
                    Some(cache) => {
                        let ruling = ruling.as_deref();
                        let cached = CachedScript {
                            cache,
                            request,
                            observation,
                            release,
                            script,
                            ruling,
                        };
                        // Boxed, to keep the future of every other request small.
                        Box::pin(cached.answer(&adjustments, body)).await?
                    }
                    None => {
                        let started = script::start(
                            request,
                            observation,
                            release,
                            script,
                            &adjustments,
                            body,
                        )?;
                        let rules = HeadRules {
                            request,
                            site: &release.site,
                            ruling: ruling.as_deref(),
                        };
                        let response = started
                            .response(&release.shares.buffers, Some(&rules))
                            .await?;
                        script::conclude(request, release, response)?
                    }
                }
            }
            Ok(Route::File(file)) => {
                let head = (ruling.as_ref()).map_or(Cow::Borrowed(&request.head), |it| {
                    it.for_file(&request.head)
                });
                let mut response = release.site.static_files.serve(&head, file).await?;
                wordpress::extend_lifetime(&release.site.settings, &head.uri, &mut response);
                (response, Origin::File)
            }
            Ok(Route::Redirect(path)) => (redirect(path.clone(), request)?, Origin::Server),
            Err(status) => (plain(*status), Origin::Server),
        };
        if let Some(ruling) = ruling {
            ruling.finish(request, routed.ok().as_ref(), &mut response);
        }
        Ok((response, origin))
    }

    /// What may refuse or redirect a request before its path is looked at.
    fn screen(&self, request: &mut Request) -> Result<Option<Response>, StatusCode> {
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
