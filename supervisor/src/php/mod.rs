//! A routed request on its way to a script, and the script's output on its way back.

mod body_limit;
mod encode;
mod response;
mod stream;
mod upload;

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, StatusCode};

use crate::config::BufferSettings;
use crate::disk::{Budget, Script};
use crate::http::{Body, OVERLOADED, Request, Response};
use crate::pools::{Call, Failure, GenerationHandle, Submission};
use crate::telemetry::metrics::Metrics;
use crate::telemetry::observation::Observation;
pub use body_limit::BodyLimit;
pub use encode::Adjustments;
pub use response::{Unanswered, Unfinished, receive as receive_response, receive_status};
pub use upload::{Received, receive as receive_body};

/// How much of request bodies all connections together may hold in memory.
const UPLOAD_MEMORY: u64 = 64 << 20;

/// Where bodies wait when they do not fit in memory, and how much may.
pub struct Buffers {
    directory: PathBuf,
    upload_memory: Budget,
    response_bytes: u64,
    response_spool: Budget,
    metrics: &'static Metrics,
}

impl Buffers {
    pub fn new(settings: &BufferSettings, metrics: &'static Metrics) -> Arc<Self> {
        Arc::new(Self {
            directory: settings.tmpdir.clone(),
            upload_memory: Budget::new(UPLOAD_MEMORY),
            response_bytes: settings.response_buffer_bytes,
            response_spool: Budget::new(settings.response_spool_max_bytes),
            metrics,
        })
    }

    pub fn for_another_site(&self, metrics: &'static Metrics) -> Arc<Self> {
        Arc::new(Self {
            directory: self.directory.clone(),
            upload_memory: self.upload_memory.for_another_site(),
            response_bytes: self.response_bytes,
            response_spool: self.response_spool.for_another_site(),
            metrics,
        })
    }

    pub fn set_rivals(&self, has_rivals: bool) {
        self.upload_memory.set_rivals(has_rivals);
        self.response_spool.set_rivals(has_rivals);
    }
}

/// What `EXECUTOR=stub` answers in place of any script.
pub fn stub() -> Response {
    let mut response = Response::new(Body::Full(Bytes::from_static(b"Hello, world!")));
    let html = HeaderValue::from_static("text/html; charset=UTF-8");
    response.headers_mut().insert(CONTENT_TYPE, html);
    response
}

pub fn submit(
    generation: &GenerationHandle,
    request: &Request,
    observation: &Observation,
    script: &Script,
    adjustments: &Adjustments,
    body: Received,
) -> Result<Call, StatusCode> {
    let encoded = encode::request(request, observation, script, adjustments, &body);
    if encoded.len() > shm_proto::request::MAX_ENCODED {
        return Err(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE);
    }
    if let Some(recording) = &observation.recording {
        recording.record().request_bytes = body.len();
    }
    let submission = Submission {
        encoded,
        body_len: body.len(),
        upload: body.into_upload(),
        has_effects: has_effects(&request.head.method),
        recording: observation.recording.clone(),
    };
    generation.submit(submission).map_err(failure_status)
}

fn failure_status(failure: Failure) -> StatusCode {
    match failure {
        Failure::Overloaded => OVERLOADED,
        Failure::ShuttingDown | Failure::CutOff | Failure::NotBooted => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        Failure::NoWorker | Failure::Lost => StatusCode::INTERNAL_SERVER_ERROR,
        Failure::Stuck => StatusCode::GATEWAY_TIMEOUT,
    }
}

/// Such a request runs even if its client has left: senders such as WordPress cron do not wait.
pub fn has_effects(method: &Method) -> bool {
    !matches!(*method, Method::GET | Method::HEAD)
}
