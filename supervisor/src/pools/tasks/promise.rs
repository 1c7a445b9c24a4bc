//! One task, from its dispatch until it has ended and its caller has awaited or released it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use shm_proto::notice::log_text;
use shm_proto::request::{Head, MAX_INLINE_BODY, Request};
use shm_proto::tasks::{Dispatch, MAX_BYTES, Report};
use tokio::sync::oneshot;

use super::socket::Outbox;
use crate::disk::Lease;
use crate::pools::{Call, Failure, QueuePlace, Submission, TaskSubmitter, Upload};

/// How soon a declined task tries again to get into a full queue.
const RETRY_PAUSE: Duration = Duration::from_millis(5);

/// The longest request id or file name that goes into the queue, for the log.
const MAX_LABEL: usize = 4096;

/// An encoded [`Dispatch`].
type TaskBody = Arc<(Vec<u8>, Option<Lease>)>;

type Outcome = Result<Vec<u8>, Vec<u8>>;

pub(super) struct Promise {
    submitter: TaskSubmitter,
    body: TaskBody,
    call: Call,
    _place: QueuePlace,
    output: Vec<u8>,
}

/// The request id and the closure's file.
fn labels(body: &TaskBody) -> [&[u8]; 2] {
    (Dispatch::decode(&body.0).map_or([&[][..]; 2], |task| [task.request_id, task.file]))
        .map(|label| label.get(..MAX_LABEL).unwrap_or(label))
}

fn submit(submitter: &TaskSubmitter, body: &TaskBody) -> Result<Call, Failure> {
    let ([id, target], body_len) = (labels(body), body.0.len() as u64);
    let head = Head {
        body_len,
        id,
        method: b"TASK",
        target,
        ..Head::default()
    };
    let inline = Some(&body.0[..]).filter(|bytes| bytes.len() <= MAX_INLINE_BODY);
    submitter.submit(Submission {
        encoded: Request::encode(&head, [], |_| (), inline.unwrap_or_default()),
        body_len,
        upload: inline.is_none().then(|| Upload::Memory(body.clone())),
        has_effects: true,
        recording: None,
    })
}

fn explain(failure: Failure) -> &'static str {
    match failure {
        Failure::Overloaded => "pool full",
        Failure::ShuttingDown | Failure::CutOff => "the server is shutting down",
        Failure::NotBooted => "no async process could start",
        Failure::NoWorker | Failure::Lost | Failure::Stuck => "its process died",
    }
}

impl Promise {
    pub(super) fn start(submitter: &TaskSubmitter, body: TaskBody) -> Result<Self, &'static str> {
        let metrics = submitter.pool.metrics;
        let started = (submitter.reserve().ok_or(Failure::Overloaded))
            .and_then(|place| Ok((place, submit(submitter, &body)?)));
        match started {
            Ok(_) => metrics.async_tasks_dispatched_total.inc(),
            Err(_) => metrics.async_tasks_rejected_total.inc(),
        }
        let (place, call) = started.map_err(explain)?;
        Ok(Self {
            submitter: submitter.clone(),
            body,
            call,
            _place: place,
            output: Vec::new(),
        })
    }

    /// A `verdict` means that an await has dealt with the promise. None comes for a released one.
    pub(super) async fn keep(mut self, id: u64, outbox: Outbox, verdict: oneshot::Receiver<()>) {
        let (mut verdict, metrics) = (pin!(verdict), self.submitter.pool.metrics);
        let mut released = false;
        let outcome = loop {
            tokio::select! {
                            outcome = self.outcome() => break outcome,
                            said = &mut verdict, if !released => match said {
                                Ok(()) => return self.cancel(id, outbox).await,
                                Err(_) => {
            released = true;
            self.submitter.release(&self.call);
            }
                            },
                        }
        };
        let [request_id, file] = labels(&self.body).map(log_text);
        let message = match outcome {
            Ok(result) => {
                metrics.async_tasks_completed_total.inc();
                drop(self);
                // Also for a released promise, since only PHP can let go of what a result holds.
                _ = outbox.send((Report::Returned, id, result));
                return;
            }
            Err(message) => message,
        };
        metrics.async_tasks_failed_total.inc();
        drop(self);
        let error = log_text(&message);
        if !released {
            _ = outbox.send((Report::Failed, id, message));
        }
        if released || verdict.await.is_err() {
            let request_id = Some(request_id).filter(|id| !id.is_empty());
            tracing::error!(
                request_id,
                file,
                error,
                "Async task failed, and nobody awaited it"
            );
        }
    }

    /// The task keeps its place until it has really ended.
    async fn cancel(mut self, id: u64, outbox: Outbox) {
        let metrics = self.submitter.pool.metrics;
        metrics.async_tasks_cancelled_total.inc();
        self.submitter.cancel(&self.call);
        if let Ok(Some(Ok(result))) = self.attempt().await {
            _ = outbox.send((Report::Returned, id, result));
        }
    }

    /// Safe to cancel.
    async fn outcome(&mut self) -> Outcome {
        let failed = |failure| Err(format!("Async task failed: {}", explain(failure)).into());
        loop {
            if !self.call.has_ended() {
                match self.attempt().await {
                    Ok(Some(outcome)) => return outcome,
                    Ok(None) => {}
                    Err(failure) => return failed(failure),
                }
            }
            // The process that has declined it takes no more tasks.
            match submit(&self.submitter, &self.body) {
                Ok(call) => self.call = call,
                Err(Failure::Overloaded) => tokio::time::sleep(RETRY_PAUSE).await,
                Err(failure) => return failed(failure),
            }
        }
    }

    /// `None` if the task was declined. Safe to cancel.
    async fn attempt(&mut self) -> Result<Option<Outcome>, Failure> {
        loop {
            let frame = self.call.next().await?;
            let piece = &frame.payload[frame.head_len..];
            if self.output.len() + piece.len() > MAX_BYTES {
                return Err(Failure::Lost);
            }
            self.output.extend_from_slice(piece);
            if frame.progress.goes_on() {
                self.call.grant(piece.len());
                continue;
            }
            let output = std::mem::take(&mut self.output);
            return match Report::try_from(frame.status.code()) {
                Ok(Report::Returned) => Ok(Some(Ok(output))),
                Ok(Report::Failed) => Ok(Some(Err(output))),
                Ok(Report::Declined) => Ok(None),
                _ => Err(Failure::Lost),
            };
        }
    }
}
