//! Gathers what is known of a request that is traced or profiled.
//!
//! The connection's task, the pool's request table and the reader of its worker's ring each hold the
//! [`Recording`] and add their part. When the last lets go, the consumers get the whole.

mod inbox;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::header::USER_AGENT;
use http::{HeaderValue, Method};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use shm_proto::monotonic_nanos;
use shm_proto::spans::SpanTree;

use super::metrics::{Refusal, Trigger};
use super::trace_context::TraceContext;
use crate::http::Request;
pub use inbox::Inbox;

pub struct Record {
    /// The flags of `shm_proto::spans`.
    pub purposes: u8,
    pub trace: Option<Arc<TraceContext>>,
    /// What has asked for a profile. Without it, the script may still start one.
    pub trigger: Option<Trigger>,
    pub request_id: HeaderValue,
    pub method: Method,
    pub path: String,
    pub client_ip: IpAddr,
    pub user_agent: Option<String>,
    pub began_at: SystemTime,
    /// The same moment on the clock that workers use.
    pub began: u64,
    /// Until the end of the response. The script may have run for longer.
    pub duration: Duration,
    pub status: u16,
    pub request_bytes: u64,
    pub response_bytes: u64,
    pub queue_wait: Option<Duration>,
    pub refusal: Option<Refusal>,
    /// The worker died before the script had ended.
    pub lost: bool,
    /// Unchecked, and empty if the worker sent none.
    pub encoded_spans: Vec<u8>,
}

impl Record {
    /// Takes time, so call it on a thread of the consumer's own.
    pub fn spans(&self) -> Option<SpanTree> {
        let encoded = Some(&self.encoded_spans).filter(|encoded| !encoded.is_empty())?;
        let request_id = self.request_id.to_str().ok();
        SpanTree::decode(encoded)
            .inspect_err(|violation| tracing::error!(request_id, %violation, "Spans discarded"))
            .ok()
    }
}

pub trait Consumer: Send + Sync {
    /// Runs on the request path, perhaps under the pool's lock. So it only queues the record, or
    /// drops it. It also gets those that were made for another consumer.
    fn accept(&self, record: &Arc<Record>);
}

pub type Consumers = Arc<[Arc<dyn Consumer>]>;

#[derive(Clone)]
pub struct Recording(Arc<Pending>);

struct Pending {
    record: Mutex<Option<Record>>,
    consumers: Consumers,
}

impl Recording {
    pub fn begin(
        consumers: &Consumers,
        purposes: u8,
        request: &Request,
        trace: Option<Arc<TraceContext>>,
    ) -> Self {
        let head = &request.head;
        let record = Record {
            purposes,
            trace,
            trigger: None,
            request_id: request.id.clone(),
            method: head.method.clone(),
            path: head.uri.path().into(),
            client_ip: request.client_ip(),
            user_agent: (head.headers.get(USER_AGENT)).map(shortened),
            began_at: SystemTime::now(),
            began: monotonic_nanos(),
            duration: Duration::ZERO,
            status: 0,
            request_bytes: 0,
            response_bytes: 0,
            queue_wait: None,
            refusal: None,
            lost: false,
            encoded_spans: Vec::new(),
        };
        Self(Arc::new(Pending {
            record: Mutex::new(Some(record)),
            consumers: consumers.clone(),
        }))
    }

    pub fn record(&self) -> MappedMutexGuard<'_, Record> {
        MutexGuard::map(self.0.record.lock(), |record| {
            record.as_mut().expect("only the last holder takes it")
        })
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let Some(record) = self.record.get_mut().take().map(Arc::new) {
            (self.consumers.iter()).for_each(|consumer| consumer.accept(&record));
        }
    }
}

pub(super) fn shortened(user_agent: &HeaderValue) -> String {
    shm_proto::spans::shorten(user_agent.as_bytes(), 512)
}
