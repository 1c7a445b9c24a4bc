//! Places that were found a moment ago, so that a busy URL is not looked up on disk for each request.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::RwLock;

use super::{Place, Route};

/// Too short for anyone to change a file and then ask for it.
pub(super) const LIFETIME: Duration = Duration::from_millis(1);

const CAPACITY: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
const MAX_PATH: usize = 512;

pub(super) struct Recent {
    /// By request path. One in use is replaced all the time, so reading need not reorder them.
    places: RwLock<LruCache<Vec<u8>, Arc<Place>>>,
    /// Otherwise a static file's route lasts until the next reload.
    revalidate: bool,
}

impl Recent {
    pub(super) fn new(revalidate: bool) -> Self {
        Self {
            places: RwLock::new(LruCache::sparse(CAPACITY)),
            revalidate,
        }
    }

    pub(super) fn get_or_find<Denial>(
        &self,
        path: &[u8],
        find: impl FnOnce(Instant) -> Result<Arc<Place>, Denial>,
    ) -> Result<Arc<Place>, Denial> {
        let now = Instant::now();
        let known = self.places.read().peek(path).cloned();
        let known = match known {
            Some(place) if now < place.seen + LIFETIME => return Ok(place),
            known => known.filter(|_| !self.revalidate),
        };
        let place = find(now)?;
        if let Some(file @ Route::File(_)) = known.as_ref().and_then(|it| it.route.get()) {
            place.route.get_or_init(|| file.clone());
        }
        if path.len() <= MAX_PATH {
            self.places.write().put(path.into(), place.clone());
        }
        Ok(place)
    }
}
