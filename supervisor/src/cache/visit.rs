//! One request's way through the cache: a hit, a wait for another request, or a run of the script.
//!
//! Ignored cookies, tracking parameters and the client's address in forwarding headers are a
//! request's **extras**. A script gets them unless its page is known to be cacheable, so that an
//! uncacheable page works as without a cache. A response is stored only if its script has got none.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use http::header::{IF_MODIFIED_SINCE, IF_NONE_MATCH};
use http::{HeaderMap, HeaderName, Method};
use tokio::time::{Instant, timeout_at};

use super::PageCache;
use super::flights::Lead;
use super::key::PageKey;
use super::miss::{Miss, Role};
use super::page::StoredPage;
use super::privacy::{self, Treatment};
use super::purges::Moment;
use super::store::PageRecord;
use crate::disk::Script;
use crate::http::{Request, Response, query_of};
use crate::php::Adjustments;
use crate::telemetry::metrics::Bypass;

/// A request then runs the script itself. The one that it waits for may be waiting for it.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// How many other requests may end without leaving it a page.
const MOST_WAITS: usize = 3;

/// A request that the cache may answer.
pub struct Visit<'a, 'r> {
    cache: &'a Arc<PageCache>,
    request: &'a Request<'r>,
    adjustments: &'a Adjustments<'a>,
    /// As the rules have left them.
    headers: &'a HeaderMap,
    /// These two have no tracking parameters.
    target: Cow<'a, [u8]>,
    query: Cow<'a, [u8]>,
    is_tracked: bool,
    has_extras: bool,
    key: PageKey,
}

pub enum Plan {
    Hit(Response),
    /// The page is stale. The script is to run, with nobody waiting for it.
    HitAndRefresh(Response, Box<Miss>),
    Run(Box<Miss>),
}

impl<'a, 'r> Visit<'a, 'r> {
    pub fn new(
        cache: &'a Arc<PageCache>,
        request: &'a Request<'r>,
        sent_target: &'a [u8],
        script: &Script,
        adjustments: &'a Adjustments<'a>,
    ) -> Result<Self, Bypass> {
        let sent = &request.head.headers;
        let headers = adjustments.headers.unwrap_or(sent);
        if !matches!(request.head.method, Method::GET | Method::HEAD) {
            return Err(Bypass::Method);
        }
        let mut all_headers = [sent].into_iter().chain(adjustments.headers);
        let objection = all_headers.find_map(|it| privacy::objection(it, &cache.ignored_cookies));
        objection.map_or(Ok(()), Err)?;
        if adjustments.user.is_some() {
            return Err(Bypass::Authorization);
        }
        if adjustments.error.is_some() || script.denied_by.is_some() {
            return Err(Bypass::Request);
        }

        let ignored = &cache.ignored_parameters;
        let target = privacy::without_tracking(sent_target, ignored);
        let query = (adjustments.query).unwrap_or_else(|| query_of(sent_target));
        let query = privacy::query_without(query, ignored);
        let mut is_tracked = matches!(target, Cow::Owned(_)) || matches!(query, Cow::Owned(_));
        let mut key = PageKey::new(request, script, adjustments, &target, &query);
        for (name, value) in adjustments.variables {
            let shared = cache.shared_value(name, value);
            is_tracked |= shared.as_deref() != Some(value);
            shared.inspect(|value| key.add_variable(name, value));
        }
        let mut has_extras = is_tracked;
        let is_by_rule = |name| adjustments.headers.is_some() && differ(name, sent, headers);
        for name in headers.keys() {
            match privacy::treatment(name, &request.forwarding) {
                Treatment::Hidden => has_extras = true,
                Treatment::Ordinary if !is_by_rule(name) => {}
                _ => key.add_header(name, headers),
            }
        }
        for removed in (adjustments.headers.iter())
            .flat_map(|_| sent.keys())
            .filter(|name| !headers.contains_key(*name))
        {
            key.add_header(removed, headers);
        }
        Ok(Self {
            cache,
            request,
            adjustments,
            headers,
            target,
            query,
            is_tracked,
            has_extras,
            key,
        })
    }

    /// The record, and its key if that is a variant's.
    fn find(&self) -> (Option<PageRecord>, Option<PageKey>) {
        match self.cache.store.get(&self.key.0) {
            Some(PageRecord::Varies(names)) => {
                let key = self.key.variant(names.iter(), self.headers);
                let record = self.cache.store.get(&key.0);
                (record.or(Some(PageRecord::Cacheable)), Some(key))
            }
            record => (record, None),
        }
    }

    pub async fn plan(&self) -> Plan {
        let (cache, is_get) = (self.cache, self.request.head.method == Method::GET);
        let (mut waits, mut deadline, mut lead) = (0, None, None);
        loop {
            // Before the page is checked, so that no purge falls between the two.
            let begun = cache.purges.now();
            let (record, variant) = self.find();
            let key = variant.as_ref().unwrap_or(&self.key);
            let page = match &record {
                // The script must see the parameters to pass them on to its new address.
                Some(PageRecord::Page(page)) if self.is_tracked && page.status.is_redirection() => {
                    return Plan::Run(self.miss(key, begun, Role::Bystander, None, None));
                }
                Some(PageRecord::Page(page)) if !cache.is_purged(page) => Some(page),
                _ => None,
            };
            if let Some(page) = page.filter(|it| it.lasts(Duration::ZERO)) {
                return Plan::Hit(self.hit(page, "oxphp; hit"));
            }
            if !is_get {
                return Plan::Run(self.miss(key, begun, Role::Bystander, None, None));
            }
            let (role, is_worth_a_wait) = match &record {
                None => (Role::AsSent, true),
                Some(PageRecord::Uncacheable) => (Role::AsSent, false),
                Some(PageRecord::Page(page)) => (Role::ForAll, !page.freshness.lifetime.is_zero()),
                Some(_) => (Role::ForAll, true),
            };
            if let Some(page) = page.filter(|it| it.lasts(it.freshness.while_revalidating)) {
                let response = self.hit(page, "oxphp; hit; detail=stale");
                return match lead.map_or_else(|| cache.flights.lead(&key.0), Ok) {
                    Ok(lead) => {
                        let miss = self.miss(key, begun, role, Some(page), Some(lead));
                        Plan::HitAndRefresh(response, miss)
                    }
                    Err(_) => Plan::Hit(response),
                };
            }
            if lead.is_some() || !is_worth_a_wait || waits == MOST_WAITS {
                let lead = lead.filter(|_| is_worth_a_wait);
                return Plan::Run(self.miss(key, begun, role, page, lead));
            }
            match cache.flights.lead(&key.0) {
                // It looks once more, since the last leader may have ended after the first look.
                Ok(ours) => lead = Some(ours),
                Err(ended) => {
                    let deadline = *deadline.get_or_insert(Instant::now() + LONGEST_WAIT);
                    let waited = Box::pin(timeout_at(deadline, ended.cancelled())).await;
                    waits = waited.map_or(MOST_WAITS, |()| waits + 1);
                }
            }
        }
    }

    fn hit(&self, page: &StoredPage, status: &'static str) -> Response {
        self.cache.metrics.page_cache_hits_total.inc();
        page.answer(self.headers, status)
    }

    fn miss(
        &self,
        found_at: &PageKey,
        begun: Moment,
        role: Role,
        stale: Option<&Arc<StoredPage>>,
        lead: Option<Lead>,
    ) -> Box<Miss> {
        let (cache, forwarding) = (self.cache, &self.request.forwarding);
        let is_hidden =
            |name: &&HeaderName| privacy::treatment(name, forwarding) == Treatment::Hidden;
        let mut headers = self.headers.clone();
        let conditions = [IF_NONE_MATCH, IF_MODIFIED_SINCE];
        for name in self.headers.keys().filter(is_hidden).chain(&conditions) {
            headers.remove(name);
        }
        headers.extend(stale.iter().flat_map(|it| it.conditions()));
        let variables = (self.adjustments.variables.iter()).filter_map(|(name, value)| {
            Some((name.clone(), cache.shared_value(name, value)?.into_owned()))
        });
        Box::new(Miss {
            cache: cache.clone(),
            key: self.key.clone(),
            found_at: found_at.clone(),
            begun,
            role,
            stale: stale.cloned(),
            _lead: lead,
            has_extras: self.has_extras,
            is_tracked: self.is_tracked,
            sent_headers: self.headers.clone(),
            headers,
            target: self.target.to_vec(),
            query: self.query.to_vec(),
            variables: variables.collect(),
        })
    }
}

fn differ(name: &HeaderName, a: &HeaderMap, b: &HeaderMap) -> bool {
    a.get_all(name) != b.get_all(name)
}

impl PageCache {
    /// A variable of the rules as it would be without tracking parameters, if it would be set.
    fn shared_value<'a>(&self, name: &[u8], value: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        match name.ends_with(b"REDIRECT_QUERY_STRING") {
            true => Some(privacy::query_without(value, &self.ignored_parameters))
                .filter(|it| !it.is_empty()),
            false => Some(value.into()),
        }
    }
}
