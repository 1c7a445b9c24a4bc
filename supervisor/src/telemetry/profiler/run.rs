//! One profiled request, its id, and its line in the index.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use shm_proto::spans::SpanStatus;

use super::formats::Profile;
use crate::config::ProfileFormat;
use crate::telemetry::metrics::{Metrics, Trigger};
use crate::telemetry::recording::Record;

pub(super) struct Run {
    pub(super) id: String,
    pub(super) record: Arc<Record>,
    pub(super) profile: Profile,
}

pub(super) fn unix_millis(time: SystemTime) -> u64 {
    (time.duration_since(UNIX_EPOCH).unwrap_or_default()).as_millis() as u64
}

fn is_id_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '-' | '_')
}

/// `<unix ms>-<up to 8 characters>-<4 hex digits>`. It has no dot, so a file's suffix is plain.
pub(super) fn is_run_id(text: &str) -> bool {
    let parts = || {
        let (time, rest) = text.split_once('-')?;
        rest.rsplit_once('-')
            .map(|(request, random)| (time, request, random))
    };
    parts().is_some_and(|(time, request, random)| {
        (1..=20).contains(&time.len())
            && time.bytes().all(|byte| byte.is_ascii_digit())
            && (1..=8).contains(&request.len())
            && request.chars().all(is_id_character)
            && random.len() == 4
            && random.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

impl Run {
    /// `None` if the worker's spans are unsound.
    pub(super) fn new(record: Arc<Record>) -> Option<Self> {
        let request: String = (record.request_id.as_bytes().iter().take(8))
            .map(|&byte| {
                Some(char::from(byte))
                    .filter(|&it| is_id_character(it))
                    .unwrap_or('_')
            })
            .collect();
        let (now, random) = (unix_millis(SystemTime::now()), fastrand::u16(..));
        Some(Self {
            id: format!("{now}-{request}-{random:04x}"),
            profile: Profile::of(&record)?,
            record,
        })
    }

    fn source(&self) -> Trigger {
        self.record.trigger.unwrap_or(Trigger::Sdk)
    }

    fn span_count(&self) -> usize {
        self.profile.tree.spans.len() - 1
    }

    pub(super) fn count(&self, metrics: &Metrics) {
        let (spans, truncated) = (self.span_count(), self.profile.tree.counts.truncated);
        metrics.profiler_spans_collected_total.inc_by(spans as u64);
        metrics.profiler_truncated_total.inc_by(truncated.into());
        metrics.profiler_runs_total.at(self.source() as usize).inc();
    }

    pub(super) fn entry(&self, written: &[ProfileFormat]) -> Value {
        let (record, tree) = (&self.record, &self.profile.tree);
        let details = || tree.details.values();
        json!({
            "run_id": self.id,
            "request_id": record.request_id.to_str().unwrap_or_default(),
            "trace_id": record.trace.as_ref().map(|it| it.trace_id.to_string()).unwrap_or_default(),
            "timestamp_ms": unix_millis(record.began_at),
            "duration_ms": record.duration.as_millis() as u64,
            "method": record.method.as_str(),
            "url": record.path,
            "status": record.status,
            "client_ip": record.client_ip,
            "user_agent": record.user_agent,
            "source": self.source(),
            "span_count": self.span_count(),
            "event_count": details().map(|it| it.events.len()).sum::<usize>(),
            "error_count": details().filter(|it| matches!(it.status, SpanStatus::Error(_))).count(),
            "leaked_count": tree.spans.iter().filter(|span| span.leaked).count(),
            "truncated": tree.counts.truncated,
            "oxphp_version": shm_proto::VERSION,
            "formats": written.iter().map(|format| format.suffix()).collect::<Value>(),
        })
    }
}
