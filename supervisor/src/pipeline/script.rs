//! The phase in which PHP answers.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use http::request::Parts;
use http::{Method, StatusCode};

use super::{Origin, Pipeline, Sourced, validate};
use crate::disk::Script;
use crate::http::{Answer, Client, EarlyHints, Request, Response};
use crate::php::{self, Adjustments, BodyLimit, Buffers, Received, Unanswered};
use crate::pools::Call;
use crate::realtime;
use crate::sites::Release;
use crate::sites::accel_redirect::{self, X_ACCEL_REDIRECT};
use crate::sites::routing::{Route, Routed};
use crate::sites::ruling::Ruling;
use crate::telemetry::observation::Observation;
use crate::topics::Opened;

fn body_limit<'a>(head: &'a Parts, release: &'a Release) -> BodyLimit<'a> {
    let (settings, generation) = (&release.site.settings, release.generation.as_ref());
    let ceiling = match validate::is_query(&head.method) {
        true => settings.max_query_body,
        false => u64::MAX,
    };
    BodyLimit::new(
        settings.max_body_bytes,
        ceiling,
        generation,
        head.uri.path(),
    )
}

impl Pipeline {
    /// A body that no script will read is only checked for its announced size.
    pub(super) async fn receive(
        &self,
        request: &mut Request<'_>,
        release: &Release,
        routed: &Routed,
        ruling: Option<&Ruling>,
    ) -> Result<Received, StatusCode> {
        let (head, adjustments) = (
            &request.head,
            ruling.map(Ruling::for_script).unwrap_or_default(),
        );
        let mut limit = body_limit(head, release);
        let (Ok(Route::Script(script)), None) = (routed, adjustments.error) else {
            limit.admit(request.body.announced_len()).await?;
            return Ok(Received::Inline(Vec::new()));
        };
        let host = Client::new(request.peer, &head.headers, &request.forwarding).server_name;
        let limit = limit.for_script(script, host, &adjustments.settings);
        php::receive_body(request.body, limit, &release.shares.buffers).await
    }
}

/// A script that has been handed to its pool. It does not borrow from the request.
pub(super) struct Started {
    /// `None` with `EXECUTOR=stub`.
    call: Option<Call>,
    is_head: bool,
}

impl Started {
    pub(super) async fn response(
        self,
        buffers: &Arc<Buffers>,
        hints: Option<&dyn EarlyHints>,
    ) -> Answer {
        let mut response = self.verdict(buffers, hints).await?;
        match response.extensions_mut().remove::<Arc<Opened>>() {
            Some(opened) => realtime::begin_event_stream(response, opened),
            None => Ok(response),
        }
    }

    /// Waits for the end of a script that has no client, and drops its output.
    pub(super) async fn status(self) -> Result<u16, Unanswered> {
        match self.call {
            Some(call) => php::receive_status(call).await,
            None => Ok(php::stub().status().as_u16()),
        }
    }

    /// The response as the script has given it. If that has handed its request over, an
    /// `Arc<Opened>` is among the extensions.
    pub(super) async fn verdict(
        self,
        buffers: &Arc<Buffers>,
        hints: Option<&dyn EarlyHints>,
    ) -> Answer {
        match self.call {
            Some(call) => php::receive_response(call, self.is_head, buffers, hints).await,
            None => Ok(php::stub()),
        }
    }
}

pub(super) fn start(
    request: &Request<'_>,
    observation: &Observation,
    release: &Release,
    script: &Script,
    adjustments: &Adjustments<'_>,
    body: Received,
) -> Result<Started, StatusCode> {
    let is_head = request.head.method == Method::HEAD;
    let Some(generation) = &release.generation else {
        return Ok(Started {
            call: None,
            is_head,
        });
    };
    let mounted = (!release.site.router.mount_path.is_empty()).then(|| Script {
        name: [release.site.router.mount_path.as_bytes(), &script.name]
            .concat()
            .into(),
        ..script.clone()
    });
    let script = mounted.as_ref().unwrap_or(script);
    let call = php::submit(generation, request, observation, script, adjustments, body)?;
    request.submitted.store(true, Relaxed);
    Ok(Started {
        call: Some(call),
        is_head,
    })
}

/// The script's response, or the file that it has named.
pub(super) fn conclude(request: &Request, release: &Release, response: Response) -> Sourced {
    match &release.site.accel_root {
        Some(root) if response.headers().contains_key(X_ACCEL_REDIRECT) => Ok((
            accel_redirect::follow(root, &request.head.headers, response)?,
            Origin::File,
        )),
        _ => Ok((response, Origin::Script)),
    }
}
