//! Sends each run to another service. No message here repeats the URL, which may hold a key.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, StatusCode, Uri};
use http_body_util::Full;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_rustls::rustls::ClientConfig;

use super::Format;
use super::run::Run;
use crate::config::parse::Parsed;
use crate::config::{Report, Variables};
use crate::metrics::METRICS;
use crate::outbound;

/// What comes before each attempt.
const PAUSES: [Duration; 3] = [
    Duration::ZERO,
    Duration::from_millis(100),
    Duration::from_millis(200),
];
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// For the bodies under way, of which even the smallest counts as `MIN_CHARGE`.
const MAX_BYTES: u32 = 256 << 20;
const MIN_CHARGE: usize = 4 << 20;

enum Envelope {
    None(Format),
    Xhgui,
    /// With the fields that are the same for every run.
    Buggregator(Value),
}

pub struct Destination {
    uri: Uri,
    authorization: Option<HeaderValue>,
    envelope: Envelope,
    tls: ClientConfig,
}

fn envelope(variables: &Variables, path: &str) -> Parsed<Envelope> {
    let choices = [
        (variables.profiler_export_xhgui, "/run/import"),
        (variables.profiler_export_buggregator, "/api/profiler/store"),
    ];
    // An envelope that was asked for overrides the detection of the other as well.
    let detects = choices.iter().all(|choice| choice.0 != Some(true));
    let path = path.trim_end_matches('/');
    match choices.map(|(chosen, ending)| chosen.unwrap_or(detects && path.ends_with(ending))) {
        [true, true] => {
            Err("PROFILER_EXPORT_XHGUI and PROFILER_EXPORT_BUGGREGATOR cannot both be on".into())
        }
        [true, false] => Ok(Envelope::Xhgui),
        [false, true] => {
            let system = || {
                nix::sys::utsname::uname()
                    .ok()
                    .map(|it| it.nodename().to_owned())
            };
            let hostname =
                (std::env::var_os("HOSTNAME").filter(|it| !it.is_empty())).or_else(system);
            Ok(Envelope::Buggregator(json!({
                "app_name": variables.profiler_export_app_name.as_deref().unwrap_or("oxphp"),
                "tags": variables.profiler_export_tags.clone().unwrap_or_default(),
                "hostname": hostname.unwrap_or_default().to_string_lossy(),
            })))
        }
        [false, false] => Ok(Envelope::None(variables.profiler_export_format)),
    }
}

impl Destination {
    /// `None` if nothing is pushed, or after an error in the report.
    pub(super) fn new(variables: &Variables, report: &mut Report) -> Option<Self> {
        let url = variables.profiler_export_url.as_deref();
        let located = url.and_then(outbound::split_credentials);
        if url.is_some() && located.is_none() {
            report.warn("PROFILER_EXPORT_URL is invalid: expected an http:// or https:// URL; pushing nothing");
        }
        let path = located.as_ref().map_or("", |(uri, _)| uri.path());
        let envelope = report.check(envelope(variables, path))?;
        let format = variables.profiler_export_format;
        if !matches!(envelope, Envelope::None(_)) && format != Format::Xhprof {
            let name = format.name();
            report.warn(format!("PROFILER_EXPORT_FORMAT={name:?} does not fit an XHGui or Buggregator envelope; using xhprof"));
        }
        let bearer = (variables.profiler_export_auth_token.as_ref())
            .map(|token| HeaderValue::try_from(format!("Bearer {token}")))
            .transpose()
            .map_err(|_| {
                "PROFILER_EXPORT_AUTH_TOKEN holds a character that HTTP does not allow".into()
            });
        let bearer = report.check(bearer)?;
        let (uri, basic) = located.filter(|_| variables.profiler_enabled)?;
        let tls = outbound::trusting_the_system(uri.scheme_str() == Some("https"))
            .map_err(|error| format!("PROFILER_EXPORT_URL needs trusted certificates, and the system has none ({error}); set SSL_CERT_FILE"));
        Some(Self {
            tls: report.check(tls)?.with_no_client_auth(),
            uri,
            authorization: bearer.or(basic),
            envelope,
        })
    }

    pub(super) fn describe(it: Option<&Self>, variables: &Variables) -> [(&'static str, Value); 4] {
        let unwrapped = Envelope::None(variables.profiler_export_format);
        let envelope = it.map_or(&unwrapped, |it| &it.envelope);
        let url = it.map(|it| it.uri.to_string().split('?').next().map(String::from));
        [
            ("export_url", url.flatten().into()),
            ("export_format", envelope.format().name().into()),
            ("export_xhgui", matches!(envelope, Envelope::Xhgui).into()),
            (
                "export_buggregator",
                matches!(envelope, Envelope::Buggregator(_)).into(),
            ),
        ]
    }
}

impl Envelope {
    fn format(&self) -> Format {
        match self {
            Self::None(format) => *format,
            _ => Format::Xhprof,
        }
    }

    fn body(&self, run: &Run) -> Vec<u8> {
        let record = &run.record;
        let time = record
            .began_at
            .duration_since(std::time::UNIX_EPOCH)
            .unwrap_or_default();
        let mut body = match self {
            Self::None(format) => return run.profile.encode(*format),
            Self::Xhgui => json!({"meta": {
                "url": record.path,
                "simple_url": record.path,
                "get": {},
                "env": {},
                "SERVER": {
                    "REQUEST_METHOD": record.method.as_str(),
                    "REQUEST_URI": record.path,
                    "REQUEST_TIME": time.as_secs(),
                    "REQUEST_TIME_FLOAT": time.as_secs_f64(),
                },
                "request_ts": {"sec": time.as_secs(), "usec": 0},
                "request_ts_micro": {"sec": time.as_secs(), "usec": time.subsec_micros()},
            }}),
            Self::Buggregator(fields) => {
                let mut fields = fields.clone();
                fields["date"] = time.as_secs().into();
                fields
            }
        };
        body["profile"] = json!(super::formats::xhprof::edges(&run.profile));
        body.to_string().into()
    }
}

pub(super) struct Pusher {
    destination: Destination,
    /// It follows no redirect, so the token reaches only the configured host.
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    room: Arc<Semaphore>,
    runtime: Handle,
}

impl Pusher {
    pub(super) fn new(destination: Destination) -> Self {
        let connector = (HttpsConnectorBuilder::new().with_tls_config(destination.tls.clone()))
            .https_or_http()
            .enable_http1()
            .build();
        Self {
            client: Client::builder(TokioExecutor::new())
                .pool_max_idle_per_host(0)
                .build(connector),
            destination,
            room: Arc::new(Semaphore::new(MAX_BYTES as usize)),
            runtime: Handle::current(),
        }
    }

    /// Encodes the run, and sends it in the background.
    pub(super) fn push(self: &Arc<Self>, run: &Run) {
        let (pusher, id) = (self.clone(), run.id.clone());
        let body = Bytes::from(self.destination.envelope.body(run));
        let charge = body.len().clamp(MIN_CHARGE, MAX_BYTES as usize) as u32;
        let Ok(permit) = self.room.clone().try_acquire_many_owned(charge) else {
            return note_failure(&id, None, "too many pushes are under way");
        };
        self.runtime.spawn(async move {
            let mut status = None;
            match tokio::time::timeout(TIME_LIMIT, pusher.send(body, &mut status)).await {
                Ok(Ok(())) => {}
                Ok(Err(cause)) => note_failure(&id, status, &cause),
                Err(_) => note_failure(&id, status, "no answer in time"),
            }
            drop(permit);
        });
    }

    async fn send(&self, body: Bytes, status: &mut Option<StatusCode>) -> Result<(), String> {
        let Destination {
            uri,
            authorization,
            envelope,
            ..
        } = &self.destination;
        let mut cause = String::new();
        for pause in PAUSES {
            tokio::time::sleep(pause).await;
            let mut request = (http::Request::post(uri)
                .header(CONTENT_TYPE, envelope.format().media_type()))
            .body(Full::new(body.clone()))
            .expect("its parts are valid");
            request
                .headers_mut()
                .extend(authorization.clone().map(|it| (AUTHORIZATION, it)));
            cause = match self.client.request(request).await {
                Ok(response) if response.status().is_success() => return Ok(()),
                Ok(response) => format!("the answer was {}", status.insert(response.status())),
                Err(error) => format!("{:#}", anyhow::Error::from(error)),
            };
        }
        Err(cause)
    }

    pub(super) async fn finish(&self) {
        let _ = self.room.acquire_many(MAX_BYTES).await;
    }
}

fn note_failure(run_id: &str, status: Option<StatusCode>, cause: &str) {
    let status = status.map(|status| status.as_u16());
    tracing::warn!(run_id, status, cause, "Profile push failed");
    METRICS.profiler_http_push_failures_total.inc();
}
