//! Counts and logs one request, however it ends.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use http::{HeaderValue, Method, header::USER_AGENT};

use super::metrics::{Cancellation, METHODS, Metrics};
use super::recording::{Recording, shortened};
use super::site_label;
use super::trace_context::TraceContext;
use crate::config::AccessLog;
use crate::disk::Lease;
use crate::http::{CLIENT_CLOSED, Request};

struct Details {
    errors_only: bool,
    id: HeaderValue,
    method: Method,
    path: String,
    remote_ip: IpAddr,
    user_agent: Option<HeaderValue>,
}

/// Lives from a request's head to the end of its response. Dropping it records the request.
pub struct Observation {
    metrics: &'static Metrics,
    began: Instant,
    details: Option<Box<Details>>,
    pub status: Option<u16>,
    pub trace: Option<Arc<TraceContext>>,
    pub recording: Option<Recording>,
    /// Its place among its site's open requests.
    pub lease: Option<Lease>,
}

impl Observation {
    pub fn begin(request: &Request, log: AccessLog, metrics: &'static Metrics) -> Self {
        let head = &request.head;
        let method = METHODS.iter().position(|&name| name == head.method);
        let method = method.unwrap_or(METHODS.len() - 1);
        metrics.requests_total.inc();
        metrics.requests_by_method_total.at(method).inc();
        let details = || Details {
            errors_only: log == AccessLog::Errors,
            id: request.id.clone(),
            method: head.method.clone(),
            path: head.uri.path().into(),
            remote_ip: request.client_ip(),
            user_agent: head.headers.get(USER_AGENT).cloned(),
        };
        Self {
            metrics,
            began: Instant::now(),
            details: (log != AccessLog::Off).then(|| Box::new(details())),
            status: None,
            trace: None,
            recording: None,
            lease: None,
        }
    }

    pub fn count_sent(&self, bytes: usize) {
        self.metrics.response_bytes_total.inc_by(bytes as u64);
        if let Some(recording) = &self.recording {
            recording.record().response_bytes += bytes as u64;
        }
    }
}

impl Drop for Observation {
    fn drop(&mut self) {
        let duration = self.began.elapsed();
        let duration_us = duration.as_micros() as u64;
        let status = self.status.unwrap_or_else(|| {
            tracing::debug!("Client closed the connection before its answer");
            self.metrics.cancelled(Cancellation::ClientAbort);
            CLIENT_CLOSED.as_u16()
        });
        if let Some(recording) = &self.recording {
            let mut record = recording.record();
            (record.status, record.duration) = (status, duration);
        }
        self.metrics.request_duration_us.observe(duration_us as f64);
        let class = usize::from(status / 100).min(5) - 1;
        self.metrics.responses_by_status_total.at(class).inc();
        if let Some(details) = (self.details.as_ref()).filter(|it| status >= 400 || !it.errors_only)
        {
            // The request's own task may have ended, so the site is named again.
            site_label::within(self.metrics.site, || {
                tracing::info!(
                    target: "access_log",
                    request_id = details.id.to_str().ok(),
                    method = details.method.as_str(),
                    path = details.path,
                    status,
                    duration_us,
                    remote_ip = %details.remote_ip,
                    user_agent = details.user_agent.as_ref().map(shortened),
                    trace_id = self.trace.as_ref().map(|trace| display(trace.trace_id)),
                    span_id = self.trace.as_ref().map(|trace| display(trace.span_id)),
                    "request completed"
                )
            });
        }
    }
}
