//! Runs a WebSocket's script again for a message or for the close, as a request of its own.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderName, HeaderValue, StatusCode, Uri};
use shm_proto::realtime::{SocketEvent, SocketRequest};
use tokio::time::{Instant, sleep};

use crate::http::{NO_ID, NoBody, Peer, Request, STALL_TIMEOUT, TargetAsSent};
use crate::php::{Received, Unanswered};
use crate::pipeline::{Pipeline, script};
use crate::sites::Release;
use crate::sites::routing::Route;
use crate::telemetry::metrics::Dropped;
use crate::telemetry::observation::Observation;
use crate::topics::{Closing, Hub, Opened};

/// The pause before an event that admission has refused is offered again doubles between these.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// What is kept of the upgrade. It is a copy, since the original holds hyper's whole read buffer.
pub(super) struct Events {
    pipeline: Arc<Pipeline>,
    hub: Arc<Hub>,
    peer: Peer,
    uri: Uri,
    as_sent: Option<Box<TargetAsSent>>,
    headers: Box<[(HeaderName, HeaderValue)]>,
}

impl Events {
    pub(super) fn new(pipeline: Arc<Pipeline>, request: &Request, hub: Arc<Hub>) -> Self {
        let head = &request.head;
        let values = Vec::from_iter(head.headers.values().map(HeaderValue::as_bytes));
        let mut values = Bytes::from(values.concat());
        let copy = |(name, value): (&HeaderName, &HeaderValue)| {
            let copy = HeaderValue::from_maybe_shared(values.split_to(value.len()));
            (name.clone(), copy.unwrap_or_else(|_| value.clone()))
        };
        Self {
            pipeline,
            hub,
            peer: request.peer.clone(),
            uri: (head.uri.to_string().parse()).unwrap_or_else(|_| head.uri.clone()),
            as_sent: head.extensions.get().cloned().map(Box::new),
            headers: head.headers.iter().map(copy).collect(),
        }
    }

    fn head(&self) -> Parts {
        let (mut head, ()) = http::Request::new(()).into_parts();
        head.uri = self.uri.clone();
        head.headers.reserve(self.headers.len());
        for (name, value) in &self.headers {
            head.headers.append(name, value.clone());
        }
        if let Some(as_sent) = &self.as_sent {
            head.extensions.insert(TargetAsSent::clone(as_sent));
        }
        head
    }

    /// An event that admission refuses has not run, so it waits and is not lost.
    pub(super) async fn run(
        &self,
        opened: &Opened,
        kind: SocketEvent,
        data: Bytes,
    ) -> Result<(), Closing> {
        let (connection, context) = (&*opened.id, &*opened.context);
        let event = SocketRequest::Event {
            kind,
            connection,
            context,
        };
        let (mut pause, mut deadline) = (SHORTEST_PAUSE, None);
        let (cause, closing) = loop {
            match self.offer(event, &data).await? {
                Ok(..300) => return Ok(()),
                Ok(300..500) => return Err(Closing::REFUSED),
                Ok(_) | Err(Unanswered::Failed(_)) => {
                    break (Dropped::ScriptFailed, Closing::FAILED);
                }
                Err(Unanswered::NotRun(_)) => {}
            }
            if Instant::now() > *deadline.get_or_insert_with(|| Instant::now() + STALL_TIMEOUT) {
                break (Dropped::Overloaded, Closing::OVERLOADED);
            }
            // At random, or those that were refused together would come back together.
            sleep(pause.mul_f32(0.5 + fastrand::f32())).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        };
        if matches!(kind, SocketEvent::Message { .. }) {
            self.hub.metrics().dropped(cause);
        }
        Err(closing)
    }

    /// Gives the event to the site's current release, and returns the script's status.
    async fn offer(
        &self,
        event: SocketRequest<'_>,
        data: &[u8],
    ) -> Result<Result<u16, Unanswered>, Closing> {
        let head = self.head();
        let release = (self.pipeline.sites.load().choose(&head))
            .filter(|it| !it.redirects && Arc::ptr_eq(&it.release.hub, &self.hub))
            .map(|it| it.release.clone())
            .ok_or(Closing::GOING_AWAY)?;
        let mut request = Request {
            head,
            body: &mut NoBody,
            peer: &self.peer,
            submitted: &AtomicBool::new(false),
            early_hints: None,
            id: NO_ID,
            forwarding: Default::default(),
        };
        let mut observation =
            (self.pipeline.identifier).identify(&mut request, release.site.metrics);
        let outcome = run_script(&request, &observation, &release, event, data).await;
        observation.status = Some(outcome.unwrap_or_else(|it| it.status().as_u16()));
        Ok(outcome)
    }
}

/// The rules judge each event, so that a reload which closes the path also ends its connections.
async fn run_script(
    request: &Request<'_>,
    observation: &Observation,
    release: &Release,
    event: SocketRequest<'_>,
    data: &[u8],
) -> Result<u16, Unanswered> {
    let (routed, ruling) = release.site.resolve(request, false).await;
    let mut adjustments = (ruling.as_ref().map(|it| it.for_script())).unwrap_or_default();
    let script = match (&routed, adjustments.error) {
        (Ok(Route::Script(script)), None) => script,
        (Err(status), _) => return Ok(status.as_u16()),
        (_, error) => return Ok(error.unwrap_or(StatusCode::NOT_FOUND).as_u16()),
    };
    adjustments.socket = event.encode();
    let body = Received::from(data.to_vec());
    let started = script::start(request, observation, release, script, &adjustments, body);
    let started = started.map_err(|status| match status.is_server_error() {
        true => Unanswered::NotRun(status),
        false => Unanswered::Failed(status),
    })?;
    started.status().await
}
