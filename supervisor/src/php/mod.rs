//! A routed request on its way to a script, and the script's output on its way back.

mod encode;
mod response;
mod stream;
mod upload;

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, StatusCode};
use hyper::body::Incoming;

use crate::config::Variables;
use crate::disk::Budget;
use crate::http::{Answer, Body, Request, Response};
use crate::pool::{Pool, Submission};
use crate::routing::Script;
pub use upload::Upload;

/// How much of request bodies all connections together may hold in memory.
const UPLOAD_MEMORY: u64 = 64 << 20;

/// Where bodies wait when they do not fit in memory, and how much may.
pub struct Buffers {
    directory: PathBuf,
    upload_memory: Budget,
    response_bytes: u64,
    response_spool: Budget,
}

pub enum Executor {
    Pool(Arc<Pool>, Arc<Buffers>),
    Stub,
}

impl Executor {
    pub fn new(pool: Option<Arc<Pool>>, variables: &Variables) -> Self {
        let buffers = Arc::new(Buffers {
            directory: variables.tmpdir.clone(),
            upload_memory: Budget::new(UPLOAD_MEMORY),
            response_bytes: variables.response_buffer_bytes,
            response_spool: Budget::new(variables.response_spool_max_bytes),
        });
        pool.map_or(Self::Stub, |pool| Self::Pool(pool, buffers))
    }

    pub async fn run(&self, request: &Request<'_>, body: Incoming, script: &Script) -> Answer {
        let Self::Pool(pool, buffers) = self else {
            let mut response = Response::new(Body::Full(Bytes::from_static(b"Hello, world!")));
            let html = HeaderValue::from_static("text/html; charset=UTF-8");
            response.headers_mut().insert(CONTENT_TYPE, html);
            return Ok(response);
        };
        let body = upload::receive(body, request.body_limit, buffers).await?;
        let encoded = encode::request(request, script, &body);
        if encoded.len() > shm_proto::request::MAX_ENCODED {
            return Err(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE);
        }
        let method = &request.head.method;
        let call = pool.submit(Submission {
            encoded,
            upload: body.into_upload(),
            has_effects: has_effects(method),
        });
        response::receive(call, method == Method::HEAD, buffers).await
    }
}

/// Such a request runs even if its client has left: senders such as WordPress cron do not wait.
pub fn has_effects(method: &Method) -> bool {
    !matches!(*method, Method::GET | Method::HEAD)
}
