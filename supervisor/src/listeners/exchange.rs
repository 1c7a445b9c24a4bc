//! Takes one request through the pipeline, whichever protocol has brought it.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};

use http::request::Parts;

use crate::http::{EarlyHints, NO_ID, Peer, Request, RequestBody, Response};
use crate::php;
use crate::pipeline::Pipeline;
use crate::telemetry::observation::Observation;

pub(super) struct Exchange<'a> {
    pub(super) pipeline: &'a Arc<Pipeline>,
    pub(super) peer: &'a Peer,
    pub(super) body: &'a mut dyn RequestBody,
    pub(super) early_hints: Option<&'a dyn EarlyHints>,
}

pub(super) struct ExchangeReply {
    pub(super) response: Response,
    /// Logs the request when it is dropped, which belongs after the response's last byte.
    pub(super) observation: Observation,
    /// Whether a script got the request, and so all of its body has been read.
    pub(super) was_submitted: bool,
}

impl Exchange<'_> {
    /// `None` if the client has left, which `poll_gone` tells.
    ///
    /// A request with effects first reaches the pool even then. So await this in a task that the
    /// end of the connection does not cancel.
    pub(super) async fn reply(
        self,
        head: Parts,
        mut poll_gone: impl FnMut(&mut Context) -> Poll<()>,
    ) -> Option<ExchangeReply> {
        let (must_run, submitted) = (php::has_effects(&head.method), AtomicBool::new(false));
        let mut request = Request {
            head,
            body: self.body,
            peer: self.peer,
            submitted: &submitted,
            early_hints: self.early_hints,
            id: NO_ID,
            forwarding: Default::default(),
        };
        let mut handling = pin!(self.pipeline.handle(&mut request));
        let handled = poll_fn(|cx| match handling.as_mut().poll(cx) {
            Poll::Pending if !must_run || submitted.load(Relaxed) => poll_gone(cx).map(|()| None),
            handled => handled,
        });
        let (response, observation) = handled.await?;
        Some(ExchangeReply {
            response,
            observation,
            was_submitted: submitted.load(Relaxed),
        })
    }
}
