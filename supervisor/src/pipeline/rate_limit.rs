//! A fixed window of requests per client address.

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use http::StatusCode;
use http::header::RETRY_AFTER;
use lru::LruCache;
use parking_lot::Mutex;

use crate::config::ListenerSettings;
use crate::http::{Response, plain};
use crate::telemetry::metrics::Metrics;

const MAX_CLIENTS: NonZeroUsize = NonZeroUsize::new(100_000).unwrap();

struct Window {
    ends: Instant,
    requests: u64,
}

pub(super) struct RateLimiter {
    limit: u64,
    length: Duration,
    metrics: &'static Metrics,
    /// In the order in which the windows opened, so a full table drops expired ones first.
    windows: Mutex<LruCache<IpAddr, Window, std::hash::RandomState>>,
}

impl RateLimiter {
    pub(super) fn new(settings: &ListenerSettings, metrics: &'static Metrics) -> Option<Self> {
        (settings.rate_limit > 0).then(|| Self {
            limit: settings.rate_limit,
            length: settings.rate_window_seconds,
            metrics,
            windows: Mutex::new(LruCache::with_hasher(MAX_CLIENTS, Default::default())),
        })
    }

    /// Counts a request. If it is over the limit, returns how long the window still lasts.
    fn count(&self, client: IpAddr, now: Instant) -> Option<Duration> {
        let mut windows = self.windows.lock();
        let Some(window) = windows.peek_mut(&client).filter(|window| window.ends > now) else {
            windows.put(
                client,
                Window {
                    ends: now + self.length,
                    requests: 1,
                },
            );
            return None;
        };
        window.requests += 1;
        (window.requests > self.limit).then(|| window.ends - now)
    }

    pub(super) fn refusal(&self, client: IpAddr) -> Option<Response> {
        let seconds = self.count(client, Instant::now())?.as_secs_f64().ceil() as u64;
        self.metrics.rate_limited_total.inc();
        let mut response = plain(StatusCode::TOO_MANY_REQUESTS);
        let headers = response.headers_mut();
        headers.insert(RETRY_AFTER, seconds.into());
        headers.insert("x-ratelimit-reset", seconds.into());
        headers.insert("x-ratelimit-limit", self.limit.into());
        headers.insert("x-ratelimit-remaining", 0.into());
        Some(response)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Report, Settings};

    #[test]
    fn a_full_table_forgets_its_oldest_window() {
        let lookup = |name: &str| (name == "RATE_LIMIT").then(|| "1".into());
        let settings = Settings::read(None, &lookup, &mut Report::default()).listener;
        let limiter = RateLimiter::new(&settings, Metrics::new()).unwrap();
        let (now, client) = (Instant::now(), |number: usize| {
            IpAddr::from((number as u32).to_be_bytes())
        });
        for number in 0..=MAX_CLIENTS.get() {
            assert_eq!(limiter.count(client(number), now), None);
        }
        assert_eq!(limiter.windows.lock().len(), MAX_CLIENTS.get());
        assert!(limiter.count(client(1), now).is_some());
        assert_eq!(limiter.count(client(0), now), None);
    }
}
