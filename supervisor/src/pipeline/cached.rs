//! The phase in which the page cache answers for a script. The request has passed every rule.

use std::sync::Arc;

use http::{HeaderMap, StatusCode};

use super::Sourced;
use super::hints::HeadRules;
use super::script::{self, Started};
use crate::cache::{Amendments, Miss, PageCache, Plan, Settled, Visit};
use crate::disk::Script;
use crate::http::{Answer, Request};
use crate::php::{Adjustments, Received};
use crate::sites::Release;
use crate::sites::ruling::Ruling;
use crate::telemetry::metrics::Bypass;
use crate::telemetry::observation::Observation;
use crate::telemetry::site_label;
use crate::topics::News;

/// A request for a script of a site that has a cache.
pub(super) struct CachedScript<'a, 'r> {
    pub(super) cache: &'a Arc<PageCache>,
    pub(super) request: &'a Request<'r>,
    pub(super) observation: &'a Observation,
    pub(super) release: &'a Release,
    pub(super) script: &'a Script,
    pub(super) ruling: Option<&'a Ruling>,
}

impl<'a, 'r> CachedScript<'a, 'r> {
    pub(super) async fn answer(&self, adjustments: &Adjustments<'_>, body: Received) -> Sourced {
        let (request, target) = (self.request, self.request.target());
        let recording = self.observation.recording.as_ref();
        let is_profiled = recording.is_some_and(|it| it.record().trigger.is_some());
        let visit = Visit::new(self.cache, request, &target, self.script, adjustments);
        let visit = visit.and_then(|visit| match is_profiled || body.len() > 0 {
            true => Err(Bypass::Request),
            false => Ok(visit),
        });
        let response = match visit {
            Err(reason) => {
                let mut response = self.response(self.start(adjustments, body)?).await?;
                self.cache.pass(request, reason, &mut response, |targets| {
                    self.release.hub.tell_others(&News::PurgeTargets(targets));
                });
                response
            }
            Ok(visit) => match visit.plan().await {
                Plan::Hit(response) => response,
                Plan::HitAndRefresh(response, miss) => {
                    self.refresh(*miss, adjustments);
                    response
                }
                // Boxed, to keep the future of a hit small.
                Plan::Run(miss) => Box::pin(self.fill(miss, adjustments)).await?,
            },
        };
        script::conclude(request, self.release, response)
    }

    fn start(&self, adjustments: &Adjustments, body: Received) -> Result<Started, StatusCode> {
        let (request, release) = (self.request, self.release);
        script::start(
            request,
            self.observation,
            release,
            self.script,
            adjustments,
            body,
        )
    }

    async fn response(&self, started: Started) -> Answer {
        (started.response(&self.release.shares.buffers, Some(&self.rules()))).await
    }

    fn rules(&self) -> HeadRules<'a, 'r> {
        HeadRules {
            request: self.request,
            site: &self.release.site,
            ruling: self.ruling,
        }
    }

    fn start_for(&self, miss: &Miss, adjustments: &Adjustments) -> Result<Started, StatusCode> {
        let input = miss.input(adjustments);
        self.start(
            input.as_ref().unwrap_or(adjustments),
            Received::Inline(Vec::new()),
        )
    }

    async fn fill(&self, mut miss: Box<Miss>, adjustments: &Adjustments<'_>) -> Answer {
        loop {
            let answer = async { self.response(self.start_for(&miss, adjustments)?).await }.await;
            match miss.settle(answer, |status, headers| self.amendments(status, headers)) {
                Settled::Answer(answer) => return answer,
                Settled::Repeat(again) => miss = again,
            }
        }
    }

    fn refresh(&self, miss: Miss, adjustments: &Adjustments) {
        // The rules need the request, which will have ended. So they judge the old page's head.
        if let Some((status, headers)) = miss.stale_head()
            && let Ok(started) = self.start_for(&miss, adjustments)
        {
            let amendments = self.amendments(status, &headers);
            let buffers = self.release.shares.buffers.clone();
            let refresh =
                async move { miss.refresh(started.response(&buffers, None).await, amendments) };
            tokio::spawn(site_label::during(self.release.site.metrics.site, refresh));
        }
    }

    /// The rules shape each response after the cache. This tries them on a copy of its head.
    fn amendments(&self, status: StatusCode, headers: &HeaderMap) -> Amendments {
        Amendments::between(headers, &self.rules().try_on(status, headers))
    }
}
