//! Routes that were found a moment ago, so that a busy URL is not looked up on disk for each request.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;

use super::{Route, Routed, Script};

/// Too short for anyone to change a file and then ask for it.
const LIFETIME: Duration = Duration::from_millis(1);

const CAPACITY: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
const MAX_PATH: usize = 512;

pub(super) struct Recent {
    /// By request path, with the time at which the look-up began.
    routes: Mutex<LruCache<String, (Route, Instant)>>,
    /// Otherwise a static file's route lasts until the next reload.
    revalidate: bool,
}

impl Recent {
    pub(super) fn new(revalidate: bool) -> Self {
        Self {
            routes: Mutex::new(LruCache::sparse(CAPACITY)),
            revalidate,
        }
    }

    pub(super) fn get_or_find(&self, path: &str, find: impl FnOnce() -> Routed) -> Routed {
        let now = Instant::now();
        if let Some((route, found)) = self.routes.lock().get(path)
            && (now < *found + LIFETIME || (!self.revalidate && matches!(route, Route::File(_))))
        {
            return Ok(route.clone());
        }
        let route = find()?;
        // Each denial is counted and logged as it is routed.
        let denied = matches!(
            route,
            Route::Script(Script {
                denied_by: Some(_),
                ..
            })
        );
        if !denied && path.len() <= MAX_PATH {
            self.routes.lock().put(path.into(), (route.clone(), now));
        }
        Ok(route)
    }
}
