//! Sends each run to another service. No message here repeats the URL, which may hold a key.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http_body_util::Full;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::Destination;
use super::run::Run;
use crate::metrics::METRICS;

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
    METRICS.profiler_http_push_failures_total.inc();
    tracing::warn!(run_id, status, cause, "Profile push failed");
}
