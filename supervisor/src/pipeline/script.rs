//! The phase in which PHP answers.

use std::sync::atomic::Ordering::Relaxed;

use http::request::Parts;
use http::{Method, StatusCode};

use super::{Origin, Pipeline, Sourced, validate};
use crate::disk::Script;
use crate::http::{Client, Request};
use crate::php::{self, Adjustments, BodyLimit, Received};
use crate::sites::Release;
use crate::sites::accel_redirect::{self, X_ACCEL_REDIRECT};
use crate::sites::routing::{Route, Routed};
use crate::sites::ruling::Ruling;
use crate::telemetry::observation::Observation;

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

    pub(super) async fn run(
        &self,
        request: &Request<'_>,
        observation: &Observation,
        release: &Release,
        script: &Script,
        adjustments: &Adjustments<'_>,
        body: Received,
    ) -> Sourced {
        let Some(generation) = &release.generation else {
            return Ok((php::stub(), Origin::Script));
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
        let is_head = request.head.method == Method::HEAD;
        let response = php::receive_response(call, is_head, &release.shares.buffers).await?;
        match &release.site.accel_root {
            Some(root) if response.headers().contains_key(X_ACCEL_REDIRECT) => Ok((
                accel_redirect::follow(root, &request.head.headers, response)?,
                Origin::File,
            )),
            _ => Ok((response, Origin::Script)),
        }
    }
}
