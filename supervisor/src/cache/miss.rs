//! A run of the script for a request that has found no fresh page, and what becomes of its response.

use std::sync::Arc;

use http::header::COOKIE;
use http::{HeaderMap, StatusCode};

use super::flights::Lead;
use super::key::PageKey;
use super::page::{self, StoredPage};
use super::policy::{self, Amendments};
use super::privacy::{self, Treatment};
use super::purges::{Moment, Subject};
use super::store::PageRecord;
use super::{CACHE_TAG, PageCache, label};
use crate::compression::Codings;
use crate::http::{Answer, Body, Forwarding, Response};
use crate::php::{Adjustments, Unfinished};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// The script gets the request as it is, and the cache learns nothing.
    Bystander,
    /// The script gets the request as it is.
    AsSent,
    /// The script gets no extras, and the conditions of the stale page in place of the client's.
    ForAll,
}

/// What has become of a response.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Stored,
    /// This one is not kept, but the next may be.
    Dropped,
    Refused,
}

pub struct Miss {
    pub(super) cache: Arc<PageCache>,
    pub(super) key: PageKey,
    /// `key`, or that of one of its variants.
    pub(super) found_at: PageKey,
    pub(super) begun: Moment,
    pub(super) role: Role,
    pub(super) stale: Option<Arc<StoredPage>>,
    pub(super) _lead: Option<Lead>,
    pub(super) has_extras: bool,
    pub(super) is_tracked: bool,
    pub(super) sent_headers: HeaderMap,
    /// These four are the script's input in the role `ForAll`.
    pub(super) headers: HeaderMap,
    pub(super) target: Vec<u8>,
    pub(super) query: Vec<u8>,
    pub(super) variables: Vec<(Vec<u8>, Vec<u8>)>,
}

pub enum Settled {
    Answer(Answer),
    /// The script has missed the request's extras for nothing, and is to run again.
    Repeat(Box<Miss>),
}

impl Miss {
    /// `None` if the script gets the request as it is.
    pub fn input(&self, of_rules: &Adjustments) -> Option<Adjustments<'_>> {
        (self.role == Role::ForAll).then(|| Adjustments {
            target: Some(&self.target),
            query: Some(&self.query),
            headers: Some(&self.headers),
            variables: &self.variables,
            settings: of_rules.settings.clone(),
            ..Adjustments::default()
        })
    }

    /// The head of the page that is being refreshed.
    pub fn stale_head(&self) -> Option<(StatusCode, HeaderMap)> {
        self.stale.as_ref().map(|it| (it.status, it.headers()))
    }

    /// For a client that waits. `amend` says what the rules make of a response's head.
    pub fn settle(
        mut self: Box<Self>,
        answer: Answer,
        amend: impl FnOnce(StatusCode, &HeaderMap) -> Amendments,
    ) -> Settled {
        let metrics = self.cache.metrics;
        if let Some(page) = self.stand_in(&answer) {
            metrics.page_cache_hits_total.inc();
            let status = "oxphp; fwd=stale; detail=error";
            return Settled::Answer(Ok(page.answer(&self.sent_headers, status)));
        }
        let Ok(mut response) = answer else {
            metrics.page_cache_misses_total.inc();
            return Settled::Answer(answer);
        };
        let fate = self.record(&mut response, amend);
        if self.role == Role::ForAll {
            let loses_tracking = self.is_tracked && response.status().is_redirection();
            let is_personal =
                self.has_extras && fate == Fate::Refused && !response.status().is_server_error();
            if loses_tracking || is_personal {
                (self.role, self._lead, self.stale) = (Role::Bystander, None, None);
                return Settled::Repeat(self);
            }
            page::heed_conditions(&self.sent_headers, &mut response);
        }
        metrics.page_cache_misses_total.inc();
        let status = match (self.stale.is_some(), fate == Fate::Stored) {
            (true, true) => "oxphp; fwd=stale; stored",
            (true, false) => "oxphp; fwd=stale",
            (false, true) => "oxphp; fwd=miss; stored",
            (false, false) => "oxphp; fwd=miss",
        };
        label(&mut response, status);
        Settled::Answer(Ok(response))
    }

    /// For a run that nobody waits for.
    pub fn refresh(self, answer: Answer, amendments: Amendments) {
        if let (None, Ok(mut response)) = (self.stand_in(&answer), answer) {
            self.record(&mut response, |_, _| amendments);
        }
    }

    /// The stale page, if it may answer in place of a failure.
    fn stand_in(&self, answer: &Answer) -> Option<&StoredPage> {
        let status = answer
            .as_ref()
            .map_or_else(|status| *status, Response::status);
        let page = self.stale.as_deref().filter(|_| status.is_server_error())?;
        (page.lasts(page.freshness.if_error) && !self.cache.is_purged(page)).then_some(page)
    }

    /// Stores the response, or notes why not. A 304 for the stale page becomes that page first.
    fn record(
        &self,
        response: &mut Response,
        amend: impl FnOnce(StatusCode, &HeaderMap) -> Amendments,
    ) -> Fate {
        let (cache, mut status) = (&self.cache, response.status());
        let is_unfinished = response.extensions().get::<Unfinished>().is_some();
        let confirmed = (self.stale.as_ref())
            .filter(|it| status == StatusCode::NOT_MODIFIED && it.conditions().next().is_some());
        if let Some(page) = confirmed {
            *response = page.confirmed_by(std::mem::take(response.headers_mut()));
            status = page.status;
        }
        if self.role == Role::Bystander {
            return Fate::Dropped;
        }
        let note = |record| {
            let fate = match record {
                PageRecord::Uncacheable => Fate::Refused,
                _ => Fate::Dropped,
            };
            cache.store.put(self.found_at.0[..].into(), record);
            fate
        };
        // The answer to a client's own condition still shows whether the page is cacheable.
        let is_bare = status == StatusCode::NOT_MODIFIED && self.role == Role::AsSent;
        let (headers, judged) = (
            response.headers(),
            if is_bare { StatusCode::OK } else { status },
        );
        let terms = policy::freshness(judged, headers).and_then(|freshness| {
            let names = policy::selectors(headers, &amend(judged, headers))?;
            Some((freshness, names))
        });
        let (Some((freshness, mut names)), Body::Full(body), false) =
            (terms, response.body(), is_unfinished)
        else {
            // A failure does not cost a stale page its chance to be confirmed.
            return match status.is_server_error() && self.stale.is_some() {
                true => Fate::Dropped,
                false => note(PageRecord::Uncacheable),
            };
        };
        // A stored page has been made without any cookie.
        names.retain(|name| name != COOKIE);
        let behind_proxy = Forwarding {
            is_proxied: true,
            ..Forwarding::default()
        };
        if (names.iter()).any(|it| privacy::treatment(it, &behind_proxy) == Treatment::Hidden) {
            return note(PageRecord::Uncacheable);
        }
        if self.role == Role::AsSent && (self.has_extras || is_bare) {
            let is_tracked_redirect = self.is_tracked && judged.is_redirection();
            return note(match is_tracked_redirect {
                true => PageRecord::Uncacheable,
                false => PageRecord::Cacheable,
            });
        }
        let subjects = self.subjects(headers, confirmed);
        if cache.purges.any_since(self.begun, &subjects) {
            return note(PageRecord::Cacheable);
        }

        let key: Arc<[u8]> = match names.is_empty() {
            true => self.key.0[..].into(),
            false => self.key.variant(names.iter(), &self.sent_headers).0.into(),
        };
        let kept = confirmed.filter(|_| *key == self.found_at.0);
        let body = kept.map_or_else(|| cache.store.body(key.clone(), body), |it| it.body.clone());
        let page = StoredPage::new(response, body.clone(), freshness, self.begun, subjects);
        cache.store.put(key, PageRecord::Page(page.into()));
        if !names.is_empty() {
            (cache.store).put(self.key.0[..].into(), PageRecord::Varies(names.into()));
        }
        *response.body_mut() = Body::Full(body.plain.clone());
        response.extensions_mut().insert::<Arc<Codings>>(body);
        Fate::Stored
    }

    fn subjects(&self, headers: &HeaderMap, confirmed: Option<&Arc<StoredPage>>) -> Box<[Subject]> {
        let purges = &self.cache.purges;
        let lines = headers.get_all(CACHE_TAG).into_iter();
        let tags = lines.flat_map(|line| policy::split_tags(line.as_bytes()));
        let mut subjects: Vec<_> = tags.map(|tag| purges.tag(tag)).collect();
        subjects.extend([Subject::SITE, purges.target(&self.target)]);
        // A 304 may name fewer tags than went into the body.
        subjects.extend(confirmed.iter().flat_map(|it| &it.subjects));
        subjects.sort_unstable();
        subjects.dedup();
        subjects.into()
    }
}
