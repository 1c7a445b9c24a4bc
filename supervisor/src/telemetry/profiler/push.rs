//! Sends each run to another service. No message here repeats the URL, which may hold a key.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use opentelemetry_http::HttpClient;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::Destination;
use super::run::Run;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::outbound::HttpsClient;

/// What comes before each attempt.
const PAUSES: [Duration; 3] = [
    Duration::ZERO,
    Duration::from_millis(100),
    Duration::from_millis(200),
];
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(5);

/// For the bodies under way, of which even the smallest counts as `MIN_CHARGE`.
const MAX_BYTES: u32 = 256 << 20;
const MIN_CHARGE: usize = 4 << 20;

pub(super) struct Pusher {
    destination: Destination,
    client: HttpsClient,
    metrics: &'static Metrics,
    room: Arc<Semaphore>,
    runtime: Handle,
}

impl Pusher {
    pub(super) fn new(destination: Destination, metrics: &'static Metrics) -> Self {
        Self {
            client: destination.endpoint.client(),
            metrics,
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
            return self.note_failure(&id, None, "too many pushes are under way");
        };
        self.runtime.spawn(async move {
            let mut status = None;
            match tokio::time::timeout(TIME_LIMIT, pusher.send(body, &mut status)).await {
                Ok(Ok(())) => {}
                Ok(Err(cause)) => pusher.note_failure(&id, status, &cause),
                Err(_) => pusher.note_failure(&id, status, "no answer in time"),
            }
            drop(permit);
        });
    }

    async fn send(&self, body: Bytes, status: &mut Option<StatusCode>) -> Result<(), String> {
        let Destination { endpoint, envelope } = &self.destination;
        let mut cause = String::new();
        for pause in PAUSES {
            tokio::time::sleep(pause).await;
            let request = http::Request::post(&endpoint.uri)
                .header(CONTENT_TYPE, envelope.format().media_type())
                .body(body.clone());
            let request = request.expect("its parts are valid");
            cause = match self.client.send_bytes(request).await {
                Ok(response) if response.status().is_success() => return Ok(()),
                Ok(response) => format!("the answer was {}", status.insert(response.status())),
                Err(error) => format!("{:#}", anyhow::Error::from_boxed(error)),
            };
        }
        Err(cause)
    }

    pub(super) async fn finish(&self) {
        let _ = self.room.acquire_many(MAX_BYTES).await;
    }

    fn note_failure(&self, run_id: &str, status: Option<StatusCode>, cause: &str) {
        let status = status.map(|status| status.as_u16());
        self.metrics.profiler_http_push_failures_total.inc();
        tracing::warn!(run_id, status, cause, "Profile push failed");
    }
}
