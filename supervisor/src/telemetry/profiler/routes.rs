//! `/__profiler/` on the internal server.

use std::borrow::Cow;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::anyhow;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::hmac;
use bytes::Bytes;
use headers::authorization::{Authorization, Bearer};
use headers::{HeaderMapExt, Host};
use http::header::{self, HeaderName};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use http_body_util::Full;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::ProfileFormat;
use super::directory::parse_file_name;
use super::run::{is_run_id, unix_millis};
use super::store::Store;
use super::triggers::Token;
use crate::config::{ProfilerSettings, parse};
use crate::http::query_parameter;
use crate::telemetry::metrics::{Labelled, Metrics, Trigger};

const PREFIX: &str = "/__profiler";
const PAGE: &str = include_str!("page.html");
const VIEWER: &str = "https://www.speedscope.app/#profileURL=";
const SIGNATURE_MILLIS: u64 = 5 * 60 * 1000;

/// Each may encode a profile.
const MAX_ANSWERS_AT_ONCE: usize = 4;

type RouteResponse = http::Response<Full<Bytes>>;

pub struct Routes {
    store: Arc<Store>,
    config: Value,
    token: Option<Token>,
    /// Random, so a signature says nothing about the token.
    signing_key: hmac::Key,
    turns: Arc<Semaphore>,
}

fn respond(status: StatusCode, media_type: &str, body: impl Into<Bytes>) -> RouteResponse {
    (http::Response::builder().status(status))
        .header(header::CONTENT_TYPE, media_type)
        .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
        .header(header::CACHE_CONTROL, "no-store")
        .body(Full::new(body.into()))
        .expect("its parts are valid")
}

fn with_header(mut response: RouteResponse, name: HeaderName, value: &str) -> RouteResponse {
    let value = HeaderValue::try_from(value).expect("it is plain ASCII");
    response.headers_mut().insert(name, value);
    response
}

fn text(status: StatusCode, text: impl Into<String>) -> RouteResponse {
    respond(status, "text/plain; charset=utf-8", text.into())
}

fn plain(status: StatusCode) -> RouteResponse {
    text(status, status.to_string())
}

fn json(value: &Value) -> RouteResponse {
    respond(StatusCode::OK, "application/json", value.to_string())
}

/// It holds no data. So it can be the body of a 401 too, and ask a browser's user for the token.
fn page(status: StatusCode) -> RouteResponse {
    let nonce = format!("{:032x}", fastrand::u128(..));
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; \
         connect-src 'self'; form-action 'none'; frame-ancestors 'none'; base-uri 'none'"
    );
    let page = (PAGE.replace("NONCE", &nonce)).replace("SCRIPT", include_str!("page.js"));
    let response = respond(status, "text/html; charset=utf-8", page);
    with_header(response, header::CONTENT_SECURITY_POLICY, &policy)
}

fn parameter<'a>(head: &'a Parts, name: &str) -> Option<Cow<'a, str>> {
    query_parameter(head.uri.query()?, name)
}

fn stats(metrics: &Metrics) -> Value {
    let by_label = |counters: &Labelled, labels: &[&str]| -> Value {
        (labels
            .iter()
            .enumerate()
            .map(|(index, &it)| (it, counters.at(index).get())))
        .collect()
    };
    json!({
        "runs_total": by_label(&metrics.profiler_runs_total, &Trigger::LABELS),
        "spans_collected_total": metrics.profiler_spans_collected_total.get(),
        "bytes_written_total": by_label(&metrics.profiler_bytes_written_total, ProfileFormat::NAMES),
        "disk_drops_total": metrics.profiler_disk_drops_total.get(),
        "http_push_failures_total": metrics.profiler_http_push_failures_total.get(),
        "truncated_total": metrics.profiler_truncated_total.get(),
        "in_memory_runs": metrics.profiler_in_memory_runs.get(),
    })
}

impl Routes {
    pub(super) fn new(
        settings: &ProfilerSettings,
        store: Arc<Store>,
        config: Value,
    ) -> anyhow::Result<Self> {
        let key = hmac::Key::generate(hmac::HMAC_SHA256, &aws_lc_rs::rand::SystemRandom::new());
        Ok(Self {
            store,
            config,
            token: Token::of(settings),
            signing_key: key.map_err(|_| anyhow!("The system gives no random numbers"))?,
            turns: Arc::new(Semaphore::new(MAX_ANSWERS_AT_ONCE)),
        })
    }

    pub fn covers(&self, path: &str) -> bool {
        (path.strip_prefix(PREFIX)).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// For a path that it `covers`, and a peer that `INTERNAL_ALLOW_IPS` lets in. Without a token
    /// in the settings, only a trusted peer is answered.
    pub async fn answer(self: Arc<Self>, head: Parts, is_trusted: bool) -> RouteResponse {
        let is_signed = self.is_signed(&head);
        if let Some(refusal) = self.refusal(&head, is_trusted, is_signed) {
            return refusal;
        }
        let turn = self.turns.clone().acquire_owned().await;
        let routing = tokio::task::spawn_blocking(move || (self.route(&head), turn).0);
        match routing.await.unwrap_or_else(|panic| Err(panic.into())) {
            Ok(None) => text(StatusCode::NOT_FOUND, "run not found"),
            Ok(Some(response)) if is_signed => {
                with_header(response, header::ACCESS_CONTROL_ALLOW_ORIGIN, "*")
            }
            Ok(Some(response)) => response,
            Err(error) if error.kind() == ErrorKind::TimedOut => {
                text(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
            }
            Err(error) => text(
                StatusCode::INTERNAL_SERVER_ERROR,
                format!("PROFILER_OUTPUT_DIR cannot be used: {error}"),
            ),
        }
    }

    fn refusal(&self, head: &Parts, is_trusted: bool, is_signed: bool) -> Option<RouteResponse> {
        let Some(token) = &self.token else {
            return (!is_trusted).then(|| plain(StatusCode::FORBIDDEN));
        };
        let bearer = head.headers.typed_get::<Authorization<Bearer>>();
        if is_signed || bearer.is_some_and(|bearer| token.is(bearer.token().as_bytes())) {
            return None;
        }
        let response = match head.uri.path().trim_end_matches('/') {
            PREFIX => page(StatusCode::UNAUTHORIZED),
            _ => plain(StatusCode::UNAUTHORIZED),
        };
        Some(with_header(response, header::WWW_AUTHENTICATE, "Bearer"))
    }

    fn signature(&self, path: &str, expires: u64) -> String {
        hex::encode(hmac::sign(
            &self.signing_key,
            format!("{expires} {path}").as_bytes(),
        ))
    }

    fn is_signed(&self, head: &Parts) -> bool {
        let verify = || {
            let expires = parse::number(&parameter(head, "expires")?).ok()?;
            let (offered, right) = (
                parameter(head, "signature")?,
                self.signature(head.uri.path(), expires),
            );
            verify_slices_are_equal(offered.as_bytes(), right.as_bytes()).ok()?;
            Some(unix_millis(SystemTime::now()) <= expires)
        };
        head.method == Method::GET && verify() == Some(true)
    }

    /// `None` for an unknown run.
    fn route(&self, head: &Parts) -> io::Result<Option<RouteResponse>> {
        let path = &head.uri.path()[PREFIX.len()..];
        let reads = matches!(head.method, Method::GET | Method::HEAD);
        Ok(Some(match (path, path.strip_prefix("/runs/")) {
            (_, Some(id)) if head.method == Method::DELETE => {
                let is_deleted = is_run_id(id) && self.store.delete(id)?;
                return Ok(is_deleted.then(|| text(StatusCode::NO_CONTENT, "")));
            }
            _ if !reads => plain(StatusCode::NOT_FOUND),
            (_, Some(name)) => return self.read_run(name, head),
            ("" | "/", _) => page(StatusCode::OK),
            ("/runs", _) => self.list(head)?,
            ("/config", _) => json(&self.config),
            ("/stats", _) => json(&stats(self.store.metrics)),
            _ => plain(StatusCode::NOT_FOUND),
        }))
    }

    fn list(&self, head: &Parts) -> io::Result<RouteResponse> {
        let number = |name, default| {
            let given = parameter(head, name).filter(|text| !text.is_empty());
            (given
                .as_deref()
                .map_or(Ok(default), parse::count::<usize, 0>))
            .map_err(|problem| format!("{name} is invalid: {problem}"))
        };
        let (limit, offset) = match (number("limit", 100), number("offset", 0)) {
            (Ok(limit), Ok(offset)) => (limit, offset),
            (Err(problem), _) | (_, Err(problem)) => {
                return Ok(text(StatusCode::BAD_REQUEST, problem));
            }
        };
        let entries = self.store.entries()?;
        let total = entries.len();
        let runs: Value = entries.into_iter().skip(offset).take(limit).collect();
        Ok(json(
            &json!({"runs": runs, "total": total, "limit": limit, "offset": offset}),
        ))
    }

    fn read_run(&self, name: &str, head: &Parts) -> io::Result<Option<RouteResponse>> {
        if let Some((id, format)) = parse_file_name(name) {
            let profile = self.store.profile(id, format)?;
            return Ok(profile.map(|body| respond(StatusCode::OK, format.media_type(), body)));
        }
        let id = name.strip_suffix("/speedscope").unwrap_or(name);
        if !is_run_id(id) {
            return Ok(None);
        }
        Ok(self.store.entry(id)?.map(|entry| match id == name {
            true => json(&entry),
            false => self.redirect_to_viewer(id, head),
        }))
    }

    fn redirect_to_viewer(&self, id: &str, head: &Parts) -> RouteResponse {
        let Some(host) = head.headers.typed_get::<Host>() else {
            return text(StatusCode::BAD_REQUEST, "the Host header is missing");
        };
        let path = format!("{PREFIX}/runs/{}", ProfileFormat::Speedscope.file_name(id));
        let expires = unix_millis(SystemTime::now()) + SIGNATURE_MILLIS;
        let signature = self.signature(&path, expires);
        let url = format!("http://{host}{path}?expires={expires}&signature={signature}");
        const ESCAPED: &percent_encoding::AsciiSet =
            &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
        let location = format!("{VIEWER}{}", utf8_percent_encode(&url, ESCAPED));
        with_header(plain(StatusCode::FOUND), header::LOCATION, &location)
    }
}
