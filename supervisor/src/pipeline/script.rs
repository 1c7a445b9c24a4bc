//! The phase in which PHP answers.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use http::request::Parts;
use http::{Method, StatusCode};

use super::{Origin, Pipeline, Sourced, validate};
use crate::disk::Script;
use crate::http::{Client, Request};
use crate::php::{self, BodyLimit};
use crate::sites::Release;
use crate::sites::accel_redirect::{self, X_ACCEL_REDIRECT};
use crate::sites::routing::Route;
use crate::telemetry::observation::Observation;

pub(super) fn body_limit<'a>(head: &'a Parts, release: &'a Release) -> BodyLimit<'a> {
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
    pub(super) async fn run(
        &self,
        request: &mut Request<'_>,
        observation: &Observation,
        release: &mut Arc<Release>,
        mut script: Script,
    ) -> Sourced {
        let mut body = php::Received::Inline(Vec::new());
        if !request.body.is_empty() {
            let head = &request.head;
            let host = Client::new(request.peer, &head.headers, &request.forwarding).server_name;
            let limit = body_limit(head, release).for_script(&script, host);
            // Boxed, to keep the future of a request without a body small.
            body = Box::pin(php::receive_body(
                request.body,
                limit,
                &release.shares.buffers,
            ))
            .await?;

            // An upload can outlast the generation that it was routed to.
            let current = (self.sites.load().choose(head)).map(|it| it.release.clone());
            if let Some(current) = current
                && !Arc::ptr_eq(&current, release)
                && current.site.settings.name() == release.site.settings.name()
            {
                let Route::Script(rerouted) = current.site.router.route(head.uri.path())? else {
                    return Err(StatusCode::NOT_FOUND);
                };
                (script, *release) = (rerouted, current);
            }
        }
        let Some(generation) = &release.generation else {
            return Ok((php::stub(), Origin::Script));
        };
        let call = php::submit(generation, request, observation, &script, body)?;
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
