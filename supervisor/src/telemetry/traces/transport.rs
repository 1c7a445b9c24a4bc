//! The OTLP exporter on either protocol, and the counting of what becomes of each batch.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderMap, Request, Response};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{self as otlp, WithExportConfig, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use parking_lot::Mutex;
use prometheus::IntCounter;
use tokio::runtime::Handle;
use tonic::metadata::MetadataMap;
use tonic::transport::Endpoint;

use super::exporter::Gauges;
use super::settings::{Collector, Protocol};
use crate::telemetry::outbound::HttpsClient;

/// What the OTLP exporter does not tell about the batch under way.
#[derive(Debug)]
struct Attempts {
    retries: IntCounter,
    made_one: AtomicBool,
    network_error: Mutex<Option<String>>,
}

impl Attempts {
    fn count(&self) {
        if self.made_one.swap(true, Relaxed) {
            self.retries.inc();
        }
    }
}

#[derive(Debug)]
struct WatchedClient(HttpsClient, Arc<Attempts>);

#[async_trait::async_trait]
impl HttpClient for WatchedClient {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        self.1.count();
        let answer = self.0.send_bytes(request).await;
        *self.1.network_error.lock() = answer.as_ref().err().map(|error| {
            let causes = std::iter::successors(Some(&**error as _), |&error| {
                std::error::Error::source(error)
            });
            causes
                .map(|cause: &dyn std::error::Error| format!(": {cause}"))
                .collect()
        });
        answer
    }
}

#[derive(Debug)]
pub(super) struct OtlpTransport {
    otlp: otlp::SpanExporter,
    runtime: Handle,
    timeout: Duration,
    attempts: Arc<Attempts>,
    gauges: Arc<Gauges>,
}

impl OtlpTransport {
    /// Connects only when there is a batch, on the runtime that is current now.
    pub(super) fn new(collector: Collector, gauges: Arc<Gauges>) -> Result<Self> {
        let (endpoint, timeout) = (&collector.endpoint, collector.endpoint.timeout);
        let attempts = Arc::new(Attempts {
            retries: gauges.metrics.otel_export_retries_total.clone(),
            made_one: AtomicBool::new(false),
            network_error: Mutex::default(),
        });
        let counted = attempts.clone();
        let built = match collector.protocol {
            Protocol::Grpc => {
                let channel = Endpoint::from(endpoint.uri.clone())
                    .connect_timeout(timeout)
                    .timeout(timeout)
                    .connect_with_connector_lazy(endpoint.connector(true));
                let credentials = endpoint.authorization.clone().map(|it| (AUTHORIZATION, it));
                (otlp::SpanExporter::builder()
                    .with_tonic()
                    .with_channel(channel))
                .with_protocol(otlp::Protocol::Grpc)
                .with_timeout(timeout)
                .with_metadata(MetadataMap::from_headers(HeaderMap::from_iter(credentials)))
                .with_interceptor(move |request| {
                    counted.count();
                    Ok(request)
                })
                .build()
            }
            Protocol::Http => (otlp::SpanExporter::builder().with_http())
                .with_protocol(otlp::Protocol::HttpBinary)
                .with_timeout(timeout)
                .with_endpoint(endpoint.uri.to_string())
                .with_http_client(WatchedClient(endpoint.client(), counted))
                .build(),
        };
        Ok(Self {
            otlp: built.map_err(|error| anyhow!("Cannot set up the OTLP exporter: {error}"))?,
            runtime: Handle::current(),
            timeout,
            attempts,
            gauges,
        })
    }

    async fn send(&self, batch: Vec<SpanData>) -> Result<(), String> {
        self.attempts.made_one.store(false, Relaxed);
        // Retries start within one timeout, and then get one to connect and one for an answer. This
        // ends a gRPC answer that stalls after its head, which nothing else would.
        let result = tokio::time::timeout(3 * self.timeout, self.otlp.export(batch)).await;
        let detail = self
            .attempts
            .network_error
            .lock()
            .take()
            .unwrap_or_default();
        match result {
            Ok(result) => result.map_err(|error| format!("{error}{detail}")),
            Err(elapsed) => Err(elapsed.to_string()),
        }
    }
}

impl SpanExporter for OtlpTransport {
    /// Runs on the batch processor's thread, which has no runtime of its own.
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let spans = batch.len();
        self.gauges.room.add_permits(spans);
        let result = self.runtime.block_on(self.send(batch));
        // Counted first, so that whoever learns of a failure finds it in the metrics.
        if let Err(cause) = &result {
            let metrics = self.gauges.metrics;
            metrics.otel_export_failures_total.inc();
            metrics.otel_export_failed_spans_total.inc_by(spans as u64);
            tracing::warn!(spans, cause, "OTLP span export failed");
        }
        self.gauges.failing.store(result.is_err(), Relaxed);
        result.map_err(OTelSdkError::InternalFailure)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}
