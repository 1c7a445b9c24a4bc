//! The steps that every request goes through.

mod body;
mod client;
mod request_id;
mod security_headers;
mod validate;

use std::borrow::Cow;
use std::time::Duration;

use http::header::{CONNECTION, CONTENT_TYPE, LOCATION};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode, Version};
use hyper::body::{Body as _, Incoming};
use shm_proto::control::EngineInfo;

use crate::config::Config;
use crate::php::Executor;
use crate::routing::{Route, Router};
use crate::static_files::StaticFiles;
pub use body::Body;
pub use client::{Client, Peer};
use request_id::{RequestIds, X_REQUEST_ID};
pub use security_headers::Framing;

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

pub struct Handler {
    router: Router,
    static_files: StaticFiles,
    executor: Executor,
    request_ids: RequestIds,
    framing: Framing,
    body_limit: u64,
    query_body_limit: u64,
}

impl Handler {
    pub fn new(config: Config, executor: Executor, engine: Option<&EngineInfo>) -> Self {
        let variables = &config.variables;
        // Twice PHP's limit, so that a script gets to tell its user about a slightly larger body.
        let from_php_ini = match engine.map(|engine| engine.post_max_size) {
            Some(0) => u64::MAX,
            size => size.unwrap_or(0).saturating_mul(2).max(10 << 20),
        };
        let body_limit = variables.max_body_bytes.unwrap_or(from_php_ini);
        Self {
            static_files: StaticFiles::new(variables),
            executor,
            request_ids: RequestIds::new(),
            framing: variables.frame_options,
            body_limit,
            query_body_limit: variables.max_query_body.min(body_limit),
            router: config.router,
        }
    }

    pub async fn handle(&self, request: http::Request<Incoming>, peer: &Peer) -> Response {
        let (mut head, body) = request.into_parts();
        let id = self.request_ids.assign(&head.headers);
        let answer = self.answer(&mut head, body, &id, peer).await;
        let mut response = answer.unwrap_or_else(plain);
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
    ) -> Answer {
        validate::check(head)?;
        let request = Request {
            head,
            target: validate::target(head),
            id,
            peer,
            client: Client::new(peer, &head.headers),
            body_limit: match validate::is_query(&head.method) {
                true => self.query_body_limit,
                false => self.body_limit,
            },
        };
        // Before the body is touched, so that no `100 Continue` invites it.
        if body.size_hint().lower() > request.body_limit {
            return Err(StatusCode::PAYLOAD_TOO_LARGE);
        }
        match self.router.route(head.uri.path())? {
            Route::Script(script) => self.executor.run(&request, body, &script).await,
            Route::File(file) => self.static_files.serve(head, file).await,
            Route::Redirect(path) => redirect(path, head.uri.query()),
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
