//! The steps that every request goes through.

mod accel_redirect;
mod body;
mod client;
mod error_pages;
mod proxies;
mod rate_limit;
mod request_id;
mod security_headers;
mod site;
mod validate;

use std::borrow::Cow;
use std::time::Duration;

use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode, Version};
use hyper::body::{Body as _, Incoming};
use shm_proto::control::EngineInfo;

use crate::compression::Compression;
use crate::config::{Sizing, Variables};
use crate::php::Executor;
use crate::routing::Route;
use accel_redirect::X_ACCEL_REDIRECT;
pub use body::Body;
pub use client::{Client, Peer};
use proxies::Forwarding;
pub use proxies::{ProxyHeader, TrustedProxies};
use rate_limit::RateLimiter;
use request_id::{RequestIds, X_REQUEST_ID};
pub use security_headers::Framing;
pub use site::Site;

/// How long a client may go without sending or taking any of a body.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(60);

pub type Response = http::Response<Body>;

/// A response, or the status of one of the server's own errors.
pub type Answer = Result<Response, StatusCode>;

/// A valid request.
pub struct Request<'a> {
    pub head: &'a Parts,
    pub target: Cow<'a, str>,
    pub id: &'a HeaderValue,
    pub peer: &'a Peer,
    pub client: Client<'a>,
    pub body_limit: u64,
}

/// Where a response comes from, which decides what is still done to it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Server,
    Script,
    /// Compressed already, if at all.
    File,
}

pub struct Handler {
    site: Site,
    executor: Executor,
    request_ids: RequestIds,
    proxies: Option<(TrustedProxies, ProxyHeader)>,
    rate_limiter: Option<RateLimiter>,
    compression: Compression,
    framing: Framing,
    body_limit: u64,
    query_body_limit: u64,
}

impl Handler {
    pub fn new(
        variables: &Variables,
        sizing: &Sizing,
        site: Site,
        executor: Executor,
        engine: Option<&EngineInfo>,
    ) -> Self {
        // Twice PHP's limit, so that a script gets to tell its user about a slightly larger body.
        let from_php_ini = match engine.map(|engine| engine.post_max_size) {
            Some(0) => u64::MAX,
            size => size.unwrap_or(0).saturating_mul(2).max(10 << 20),
        };
        let body_limit = variables.max_body_bytes.unwrap_or(from_php_ini);
        Self {
            site,
            executor,
            request_ids: RequestIds::new(),
            proxies: (variables.trusted_proxies.clone())
                .map(|proxies| (proxies, variables.trusted_proxy_header)),
            rate_limiter: RateLimiter::new(variables),
            compression: Compression::new(variables, sizing.cpus.count),
            framing: variables.frame_options,
            body_limit,
            query_body_limit: variables.max_query_body.min(body_limit),
        }
    }

    pub async fn handle(&self, request: http::Request<Incoming>, peer: &Peer) -> Response {
        let (mut head, body) = request.into_parts();
        let id = self.request_ids.assign(&head.headers);
        let (mut response, origin) = (self.answer(&mut head, body, &id, peer).await)
            .unwrap_or_else(|status| (plain(status), Origin::Server));
        if origin != Origin::File || response.status().is_client_error() {
            self.site
                .error_pages
                .apply(&mut response, origin == Origin::Script);
            self.compression.apply(&head.headers, &mut response).await;
        }
        if head.method == Method::HEAD
            && let Some(len @ 1..) = std::mem::take(response.body_mut()).size_hint().exact()
        {
            response.headers_mut().insert(CONTENT_LENGTH, len.into());
        }
        let headers = response.headers_mut();
        if head.method == Method::CONNECT && head.version != Version::HTTP_2 {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        headers.insert(X_REQUEST_ID, id);
        security_headers::add(headers, self.framing);
        response
    }

    async fn answer(
        &self,
        head: &mut Parts,
        body: Incoming,
        id: &HeaderValue,
        peer: &Peer,
    ) -> Result<(Response, Origin), StatusCode> {
        let forwarding = match &self.proxies {
            Some((proxies, family)) => proxies.resolve(*family, peer.address.ip(), &head.headers),
            None => Forwarding::default(),
        };
        let client_ip = forwarding.client.unwrap_or(peer.address).ip();
        if let Some(refusal) = self
            .rate_limiter
            .as_ref()
            .and_then(|limiter| limiter.refusal(client_ip))
        {
            return Ok((refusal, Origin::Server));
        }
        validate::check(head)?;
        let body_limit = match validate::is_query(&head.method) {
            true => self.query_body_limit,
            false => self.body_limit,
        };
        // Before the body is touched, so that no `100 Continue` invites it.
        if body.size_hint().lower() > body_limit {
            return Err(StatusCode::PAYLOAD_TOO_LARGE);
        }
        let site = &self.site;
        let script = match site.router.route(head.uri.path())? {
            Route::Script(script) => script,
            Route::File(file) => {
                return Ok((
                    site.static_files
                        .serve(head, &file, &self.compression)
                        .await?,
                    Origin::File,
                ));
            }
            Route::Redirect(path) => {
                return Ok((redirect(path, head.uri.query())?, Origin::Server));
            }
        };
        let request = Request {
            head,
            target: validate::target(head),
            id,
            peer,
            client: Client::new(peer, &head.headers, &forwarding),
            body_limit,
        };
        let response = self.executor.run(&request, body, &script).await?;
        match &site.accel_root {
            Some(root) if response.headers().contains_key(X_ACCEL_REDIRECT) => Ok((
                accel_redirect::follow(root, &head.headers, response)?,
                Origin::File,
            )),
            _ => Ok((response, Origin::Script)),
        }
    }
}

/// One of the server's own answers, such as `404 Not Found`.
pub fn plain(status: StatusCode) -> Response {
    let mut response = Response::new(Body::Full(status.to_string().into()));
    *response.status_mut() = status;
    let text = HeaderValue::from_static("text/plain; charset=utf-8");
    response.headers_mut().insert(CONTENT_TYPE, text);
    response
}

fn redirect(mut location: String, query: Option<&str>) -> Answer {
    location.extend(query.into_iter().flat_map(|query| ["?", query]));
    let location = HeaderValue::try_from(location).map_err(|_| StatusCode::BAD_REQUEST)?;
    let mut response = plain(StatusCode::MOVED_PERMANENTLY);
    response.headers_mut().insert(LOCATION, location);
    Ok(response)
}
