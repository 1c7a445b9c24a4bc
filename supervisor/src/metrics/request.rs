//! Counts and logs one request, however it ends.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use http::header::USER_AGENT;
use http::request::Parts;
use http::{HeaderValue, Method};

use super::{Cancellation, METHODS, METRICS};
use crate::config::parse::{self, Parsed};
use crate::http::CLIENT_CLOSED;
use crate::recording::Recording;
use crate::traces::TraceContext;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AccessLog {
    Off,
    Errors,
    All,
}

impl AccessLog {
    const NAMES: [(&str, Self); 3] = [
        ("off", Self::Off),
        ("error", Self::Errors),
        ("all", Self::All),
    ];

    pub fn parse(text: &str) -> Parsed<Self> {
        parse::word(text, &Self::NAMES)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

struct Details {
    errors_only: bool,
    id: HeaderValue,
    method: Method,
    path: String,
    remote_ip: IpAddr,
    user_agent: Option<HeaderValue>,
    trace: Option<Arc<TraceContext>>,
}

/// Lives from a request's head to the end of its response. Dropping it records the request.
pub struct Observation {
    began: Instant,
    details: Option<Box<Details>>,
    pub status: Option<u16>,
    pub recording: Option<Recording>,
}

impl Observation {
    pub fn begin(
        head: &Parts,
        id: &HeaderValue,
        remote_ip: IpAddr,
        trace: Option<&Arc<TraceContext>>,
        log: AccessLog,
    ) -> Self {
        METRICS.requests_total.inc();
        let method = METHODS.iter().position(|&name| name == head.method);
        METRICS
            .requests_by_method_total
            .at(method.unwrap_or(METHODS.len() - 1))
            .inc();
        let details = || Details {
            errors_only: log == AccessLog::Errors,
            id: id.clone(),
            method: head.method.clone(),
            path: head.uri.path().into(),
            remote_ip,
            user_agent: head.headers.get(USER_AGENT).cloned(),
            trace: trace.cloned(),
        };
        Self {
            began: Instant::now(),
            details: (log != AccessLog::Off).then(|| Box::new(details())),
            status: None,
            recording: None,
        }
    }
}

impl Drop for Observation {
    fn drop(&mut self) {
        let duration = self.began.elapsed();
        let duration_us = duration.as_micros() as u64;
        let status = self.status.unwrap_or_else(|| {
            tracing::debug!("Client closed the connection before its answer");
            METRICS.cancelled(Cancellation::ClientAbort);
            CLIENT_CLOSED.as_u16()
        });
        if let Some(recording) = &self.recording {
            let mut record = recording.record();
            (record.status, record.duration) = (status, duration);
        }
        METRICS.request_duration_us.observe(duration_us as f64);
        METRICS
            .responses_by_status_total
            .at(usize::from(status / 100).min(5) - 1)
            .inc();
        if let Some(details) = self
            .details
            .as_ref()
            .filter(|details| status >= 400 || !details.errors_only)
        {
            tracing::info!(
                target: "access_log",
                request_id = details.id.to_str().ok(),
                method = details.method.as_str(),
                path = details.path,
                status,
                duration_us,
                remote_ip = %details.remote_ip,
                user_agent = details.user_agent.as_ref().map(shortened),
                trace_id = details.trace.as_ref().map(|trace| display(trace.trace_id)),
                span_id = details.trace.as_ref().map(|trace| display(trace.span_id)),
                "request completed"
            );
        }
    }
}

pub fn shortened(user_agent: &HeaderValue) -> String {
    shm_proto::spans::shorten(user_agent.as_bytes(), 512)
}
