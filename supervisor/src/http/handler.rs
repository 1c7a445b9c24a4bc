//! The steps that every request goes through.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwap;
use http::header::{CONNECTION, CONTENT_LENGTH, LOCATION};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode, Version};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use shm_proto::spans::{PROFILED, SAMPLED};

use super::accel_redirect::{self, X_ACCEL_REDIRECT};
use super::proxies::{Forwarding, ProxyHeader, TrustedProxies};
use super::rate_limit::RateLimiter;
use super::request_id::{RequestIds, X_REQUEST_ID};
use super::{
    Answer, CLIENT_CLOSED, Client, Framing, OVERLOADED, Peer, Request, Response, Site, plain,
    security_headers, validate,
};
use crate::compression::Compression;
use crate::config::{Sizing, Variables};
use crate::metrics::{AccessLog, Observation};
use crate::php::{self, BodyLimit, Buffers};
use crate::pool::Entrance;
use crate::profiler::Triggers;
use crate::recording::{Consumers, Recording};
use crate::routing::{Route, Script};
use crate::traces::{Sampler, TraceContext};

/// A site together with the workers that run its scripts, so that no request mixes two releases.
struct Release {
    site: Arc<Site>,
    /// `None` with the stub executor.
    entrance: Option<Entrance>,
}

/// Where a response comes from, which decides what is still done to it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Server,
    Script,
    /// Compressed already, if at all.
    File,
}

type Sourced = Result<(Response, Origin), StatusCode>;

/// What is known of a request before it has been validated.
struct Arrival<'a> {
    id: HeaderValue,
    peer: &'a Peer,
    forwarding: Forwarding,
    release: Arc<Release>,
    submitted: &'a AtomicBool,
    trace: Option<Arc<TraceContext>>,
    recording: Option<Recording>,
}

pub struct Handler {
    release: ArcSwap<Release>,
    buffers: Arc<Buffers>,
    request_ids: RequestIds,
    proxies: Option<(TrustedProxies, ProxyHeader)>,
    rate_limiter: Option<RateLimiter>,
    compression: Compression,
    framing: Framing,
    access_log: AccessLog,
    max_body: Option<u64>,
    max_query_body: u64,
    /// `None` if requests have no trace context.
    sampler: Option<Sampler>,
    /// `None` while the profiler is off.
    triggers: Option<Triggers>,
    /// Empty unless requests are traced or profiled.
    consumers: Consumers,
}

impl Handler {
    pub fn new(
        variables: &Variables,
        sizing: &Sizing,
        site: Arc<Site>,
        consumers: Consumers,
    ) -> Self {
        Self {
            release: ArcSwap::from_pointee(Release {
                site,
                entrance: None,
            }),
            buffers: Buffers::new(variables),
            request_ids: RequestIds::new(),
            proxies: (variables.trusted_proxies.clone())
                .filter(TrustedProxies::names_any)
                .map(|proxies| (proxies, variables.trusted_proxy_header)),
            rate_limiter: RateLimiter::new(variables),
            compression: Compression::new(variables, sizing.cpus.count),
            framing: variables.frame_options,
            access_log: variables.access_log,
            max_body: variables.max_body_bytes,
            max_query_body: variables.max_query_body,
            sampler: Sampler::new(variables),
            triggers: Triggers::new(variables),
            consumers,
        }
    }

    pub fn site(&self) -> Arc<Site> {
        self.release.load().site.clone()
    }

    pub fn apm_hooks(&self) -> usize {
        (self.release.load().entrance.as_ref()).map_or(0, |entrance| entrance.engine.apm_hooks)
    }

    pub fn runtime_hooks(&self) -> Vec<&'static str> {
        (self.release.load().entrance.as_ref())
            .map_or(Vec::new(), |entrance| entrance.engine.runtime_hooks.names())
    }

    pub fn switch_to(&self, site: Arc<Site>, entrance: Option<Entrance>) {
        self.release.store(Arc::new(Release { site, entrance }));
    }

    /// `None` if the client left in the middle of its request. `submitted` is set once the pool
    /// has the request, after which dropping this future no longer loses it.
    pub async fn handle(
        &self,
        request: http::Request<Incoming>,
        peer: &Peer,
        submitted: &AtomicBool,
    ) -> Option<(Response, Observation)> {
        let (mut head, mut body) = request.into_parts();
        let trigger = self.triggers.as_ref().and_then(|it| it.take(&mut head));
        let trace = (self.sampler.as_ref()).map(|it| Arc::new(TraceContext::of(&head.headers, it)));
        let exported =
            (trace.as_deref()).filter(|_| self.sampler.as_ref().is_some_and(|it| it.exports));
        let purposes = exported.map_or(0, |trace| u8::from(trace.sampled) * SAMPLED)
            | trigger.map_or(0, |_| PROFILED);
        let mut arrival = Arrival {
            id: exported.map_or_else(
                || self.request_ids.assign(&head.headers),
                TraceContext::request_id,
            ),
            trace,
            peer,
            forwarding: match &self.proxies {
                Some((proxies, family)) => {
                    proxies.resolve(*family, peer.address.ip(), &mut head.headers)
                }
                None => Forwarding::default(),
            },
            release: self.release.load_full(),
            submitted,
            recording: None,
        };
        let client_ip = arrival.forwarding.client.unwrap_or(peer.address).ip();
        let mut observation = Observation::begin(
            &head,
            &arrival.id,
            client_ip,
            arrival.trace.as_ref(),
            self.access_log,
        );
        // Any script may start a run of the profiler.
        if purposes != 0 || self.triggers.is_some() {
            let recording = Recording::begin(
                &self.consumers,
                purposes,
                &head,
                &arrival.id,
                client_ip,
                arrival.trace.clone(),
            );
            recording.record().trigger = trigger;
            observation.recording = Some(recording.clone());
            arrival.recording = Some(recording);
        }
        let answer = match self
            .rate_limiter
            .as_ref()
            .and_then(|limiter| limiter.refusal(client_ip))
        {
            _ if peer.surplus => Err(OVERLOADED),
            Some(refusal) => Ok((refusal, Origin::Server)),
            None => self.answer(&mut head, &mut body, &mut arrival).await,
        };
        if head.version == Version::HTTP_2 && !body.is_end_stream() {
            tokio::spawn(discard(body));
        } else {
            drop(body);
        }
        let (mut response, origin) = match answer {
            Err(CLIENT_CLOSED) => return None,
            answer => answer.unwrap_or_else(|status| (plain(status), Origin::Server)),
        };
        if origin != Origin::File || response.status().is_client_error() {
            arrival
                .release
                .site
                .error_pages
                .apply(&mut response, origin == Origin::Script);
            self.compression.apply(&head.headers, &mut response).await;
        }
        if head.method == Method::HEAD
            && let Some(len @ 1..) = std::mem::take(response.body_mut()).known_len()
        {
            response.headers_mut().insert(CONTENT_LENGTH, len.into());
        }
        observation.status = Some(response.status().as_u16());
        let headers = response.headers_mut();
        if (peer.surplus || head.method == Method::CONNECT) && head.version != Version::HTTP_2 {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        headers.insert(X_REQUEST_ID, arrival.id);
        arrival.trace.inspect(|trace| trace.add_to(headers));
        security_headers::add(headers, self.framing);
        Some((response, observation))
    }

    fn body_limit<'a>(&self, head: &'a Parts, release: &Release) -> BodyLimit<'a> {
        let ceiling = match validate::is_query(&head.method) {
            true => self.max_query_body,
            false => u64::MAX,
        };
        BodyLimit::new(
            self.max_body,
            ceiling,
            release.entrance.as_ref(),
            head.uri.path(),
        )
    }

    async fn answer(
        &self,
        head: &mut Parts,
        body: &mut Incoming,
        arrival: &mut Arrival<'_>,
    ) -> Sourced {
        validate::check(head)?;
        let site = &arrival.release.site;
        let route = site.router.route(head.uri.path());
        if !matches!(route, Ok(Route::Script(_))) && !body.is_end_stream() {
            let mut limit = self.body_limit(head, &arrival.release);
            limit.admit(body.size_hint().lower()).await?;
        }
        match route? {
            Route::Script(script) => self.run(head, body, script, arrival).await,
            Route::File(file) => Ok((
                site.static_files
                    .serve(head, &file, &self.compression)
                    .await?,
                Origin::File,
            )),
            Route::Redirect(path) => Ok((redirect(path, head.uri.query())?, Origin::Server)),
        }
    }

    async fn run(
        &self,
        head: &Parts,
        body: &mut Incoming,
        mut script: Script,
        arrival: &mut Arrival<'_>,
    ) -> Sourced {
        let may_take_long = !body.is_end_stream();
        let client = Client::new(arrival.peer, &head.headers, &arrival.forwarding);
        let mut limit = (self.body_limit(head, &arrival.release)).for_script(
            arrival.release.entrance.as_ref(),
            &script,
            client.server_name,
        );
        let body = php::receive_body(body, &mut limit, &self.buffers).await?;
        // An upload can outlast the generation that it was routed to.
        if may_take_long
            && let current = self.release.load_full()
            && !Arc::ptr_eq(&current, &arrival.release)
        {
            let Route::Script(rerouted) = current.site.router.route(head.uri.path())? else {
                return Err(StatusCode::NOT_FOUND);
            };
            (script, arrival.release) = (rerouted, current);
        }
        let Release {
            site,
            entrance: Some(entrance),
        } = &*arrival.release
        else {
            return Ok((php::stub(), Origin::Script));
        };
        let request = Request {
            head,
            target: validate::target(head),
            id: &arrival.id,
            peer: arrival.peer,
            client,
            trace: arrival.trace.as_deref(),
            recording: arrival.recording.as_ref(),
        };
        let call = php::submit(entrance, &request, &script, body)?;
        arrival.submitted.store(true, Relaxed);
        let response =
            php::receive_response(call, head.method == Method::HEAD, &self.buffers).await?;
        match &site.accel_root {
            Some(root) if response.headers().contains_key(X_ACCEL_REDIRECT) => Ok((
                accel_redirect::follow(root, &head.headers, response)?,
                Origin::File,
            )),
            _ => Ok((response, Origin::Script)),
        }
    }
}

/// Dropping an unread HTTP/2 body resets its stream, at which some clients drop the answer too.
async fn discard(mut body: Incoming) {
    let reading = async { while let Some(Ok(_)) = body.frame().await {} };
    let _ = tokio::time::timeout(Duration::from_secs(1), reading).await;
}

fn redirect(mut location: String, query: Option<&str>) -> Answer {
    location.extend(query.into_iter().flat_map(|query| ["?", query]));
    let location = HeaderValue::try_from(location).map_err(|_| StatusCode::BAD_REQUEST)?;
    let mut response = plain(StatusCode::MOVED_PERMANENTLY);
    response.headers_mut().insert(LOCATION, location);
    Ok(response)
}
