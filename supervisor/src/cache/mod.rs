//! One site's page cache: what a request finds in it, and what a script's response leaves there.

mod visit;

mod miss;

mod store;

mod page;

mod policy;

mod directives;
mod flights;
mod key;
mod privacy;
mod purges;

use std::sync::Arc;

use http::{HeaderName, HeaderValue};

use crate::config::{CacheSettings, NamePatterns};
use crate::http::{Request, Response};
use crate::telemetry::metrics::{Bypass, Metrics};
use flights::Flights;
pub use miss::{Miss, Settled};
pub use policy::Amendments;
use purges::{Purges, Subject};
use store::PageStore;
pub use visit::{Plan, Visit};

const CACHE_STATUS: HeaderName = HeaderName::from_static("cache-status");
pub const CACHE_TAG: HeaderName = HeaderName::from_static("cache-tag");
pub const CDN_CACHE_CONTROL: HeaderName = HeaderName::from_static("cdn-cache-control");

pub struct PageCache {
    store: Arc<PageStore>,
    purges: Purges,
    flights: Arc<Flights>,
    ignored_cookies: NamePatterns,
    ignored_parameters: NamePatterns,
    metrics: &'static Metrics,
}

impl PageCache {
    /// It keeps nothing until it is given a size.
    pub fn new(settings: &CacheSettings, metrics: &'static Metrics) -> Arc<Self> {
        Arc::new(Self {
            store: PageStore::new(),
            purges: Purges::new(),
            flights: Arc::default(),
            ignored_cookies: settings.page_cache_ignore_cookies.clone(),
            ignored_parameters: settings.page_cache_ignore_parameters.clone(),
            metrics,
        })
    }

    pub fn resize(&self, bytes: u64) {
        self.store.resize(bytes);
    }

    pub fn set_gauges(&self) {
        let (bytes, capacity) = self.store.usage();
        self.metrics.page_cache_bytes.set(bytes as i64);
        self.metrics.page_cache_capacity_bytes.set(capacity as i64);
    }

    /// No tag stands for every page.
    pub fn purge(&self, tags: &[&[u8]]) {
        self.metrics.page_cache_purges_total.inc();
        if tags.is_empty() {
            self.purges.record(Subject::SITE);
            self.store.clear();
        }
        for tag in tags.iter().flat_map(|it| policy::split_tags(it)) {
            self.purges.record(self.purges.tag(tag));
        }
    }

    pub fn purge_targets(&self, targets: &[&[u8]]) {
        for target in targets {
            let target = privacy::without_tracking(target, &self.ignored_parameters);
            self.purges.record(self.purges.target(&target));
        }
    }

    fn is_purged(&self, page: &page::StoredPage) -> bool {
        self.purges.any_since(page.begun, &page.subjects)
    }

    /// For the response to a request that has gone past the cache. `share` gets the targets that
    /// the request has purged, if there are any.
    pub fn pass(
        &self,
        request: &Request,
        reason: Bypass,
        response: &mut Response,
        share: impl FnOnce(Vec<&[u8]>),
    ) {
        let status = response.status();
        // RFC 9111, section 4.4.
        if !request.head.method.is_safe() && (status.is_success() || status.is_redirection()) {
            let targets = key::changed_targets(request, response.headers());
            let targets = Vec::from_iter(targets.iter().map(|it| &**it));
            self.purge_targets(&targets);
            share(targets);
        }
        (self.metrics.page_cache_bypasses_total.at(reason as usize)).inc();
        label(response, bypass_status(reason));
    }
}

fn bypass_status(reason: Bypass) -> &'static str {
    match reason {
        Bypass::Method => "oxphp; fwd=method",
        Bypass::Authorization => "oxphp; fwd=bypass; detail=authorization",
        Bypass::Cookie => "oxphp; fwd=bypass; detail=cookie",
        Bypass::Request => "oxphp; fwd=bypass; detail=request",
    }
}

/// Says what the cache has done, and removes what was meant only for it. A CDN that obeyed the
/// lifetime would not hear of a purge.
fn label(response: &mut Response, status: &'static str) {
    let headers = response.headers_mut();
    headers.remove(CACHE_TAG);
    headers.remove(CDN_CACHE_CONTROL);
    headers.append(CACHE_STATUS, HeaderValue::from_static(status));
}
