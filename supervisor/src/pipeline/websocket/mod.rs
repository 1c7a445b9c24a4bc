//! The phase in which a script decides about a WebSocket, and then runs for each of its events.

mod events;

use std::sync::Arc;

use futures_util::TryStreamExt;
use http::StatusCode;
use shm_proto::realtime::{SocketEvent, SocketRequest};
use tokio::sync::oneshot;

use super::script::{self, Started};
use super::{Origin, Pipeline, Sourced};
use crate::disk::Script;
use crate::http::{Answer, Body, OVERLOADED, Request, Response, Upgraded};
use crate::php::{Adjustments, Buffers, Received};
use crate::realtime::{Conversation, Handshake};
use crate::sites::Release;
use crate::telemetry::metrics::Dropped;
use crate::telemetry::observation::Observation;
use crate::telemetry::site_label;
use crate::topics::{Closing, Opened};
use events::Events;

/// A connection that its script has accepted. It has no socket if the client has left since.
type Admitted = (Arc<Opened>, Option<Box<dyn Upgraded>>);

impl Pipeline {
    pub(super) async fn upgrade(
        self: &Arc<Self>,
        request: &Request<'_>,
        observation: &Observation,
        release: &Release,
        script: &Script,
        mut adjustments: Adjustments<'_>,
    ) -> Sourced {
        let (settings, metrics) = (release.site.settings.realtime.clone(), release.site.metrics);
        let handshake = match Handshake::check(request, &settings.websocket_origins) {
            Ok(handshake) => handshake,
            Err(refusal) => return Ok((*refusal, Origin::Server)),
        };
        if !release.hub.has_room() {
            metrics.dropped(Dropped::Overloaded);
            return Err(OVERLOADED);
        }
        adjustments.socket = SocketRequest::Upgrade.encode();
        let body = Received::Inline(Vec::new());
        let started = script::start(request, observation, release, script, &adjustments, body)?;
        let (client, answer) = oneshot::channel();
        let buffers = release.shares.buffers.clone();
        // Boxed, to keep an idle connection small.
        let opening = Box::pin(open(started, buffers, handshake, client));
        let events = Events::new(self.clone(), request, release.hub.clone());
        // In a task of its own, so that a script which has accepted always hears of the close.
        tokio::spawn(site_label::during(metrics.site, async move {
            let (opened, io) = opening.await?;
            let subscription = opened.subscription.as_ref();
            let mut conversation =
                (io.zip(subscription)).map(|(io, it)| Conversation::new(io, it, &settings));
            let run = |kind, data| Box::pin(events.run(&opened, kind, data));
            let closing = match &mut conversation {
                None => Closing::LOST,
                Some(conversation) => {
                    (conversation
                        .hold(|data, is_binary| run(SocketEvent::Message { is_binary }, data)))
                    .await
                }
            };
            subscription.inspect(|it| it.leave());
            let kind = SocketEvent::Close { code: closing.code };
            run(kind, closing.reason.into_owned().into()).await.ok()
        }));
        let response = (answer.await).unwrap_or(Err(StatusCode::INTERNAL_SERVER_ERROR))?;
        script::conclude(request, release, response)
    }
}

/// Answers the client once the script has. `None` unless that has accepted.
async fn open(
    started: Started,
    buffers: Arc<Buffers>,
    handshake: Handshake,
    client: oneshot::Sender<Answer>,
) -> Option<Admitted> {
    let mut answer = started.verdict(&buffers, None).await;
    let opened = (answer.as_mut().ok()).and_then(|it| it.extensions_mut().remove::<Arc<Opened>>());
    let Some(opened) = opened else {
        let _ = client.send(answer);
        return None;
    };
    let (successor, io) = oneshot::channel();
    let accept = async |mut response: Response| {
        if response.status().is_success() {
            opened.subscription.as_ref().ok_or(OVERLOADED)?;
            let mut output = std::mem::take::<Body>(response.body_mut()).into_stream();
            let broken = |_| StatusCode::INTERNAL_SERVER_ERROR;
            while output.try_next().await.map_err(broken)?.is_some() {}
            let successor = Box::new(|io| _ = successor.send(io));
            handshake.accept(&mut response, opened.protocol.as_deref(), successor);
        }
        Ok(response)
    };
    let _ = client.send(async { accept(answer?).await }.await);
    Some((opened, io.await.ok()))
}
