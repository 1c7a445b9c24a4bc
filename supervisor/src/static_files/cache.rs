//! Small files in memory, with their compressed copies.

use std::ffi::{OsStr, OsString};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::description::Description;
use crate::config::Coding;
use crate::disk::Version;
use crate::disk::off_loop;

const BUDGET: usize = 64 << 20;

/// What an entry costs beside its path and content.
const OVERHEAD: usize = 512;

#[derive(Default)]
struct Copy {
    requested: AtomicBool,
    /// `None` inside if the file does not shrink.
    content: OnceLock<Option<Bytes>>,
}

pub(super) struct CachedFile {
    pub(super) version: Version,
    pub(super) description: Description,
    pub(super) content: Bytes,
    copies: [Copy; 3],
}

impl CachedFile {
    pub(super) fn new(version: Version, description: Description, content: Bytes) -> Self {
        Self {
            version,
            description,
            content,
            copies: Default::default(),
        }
    }

    pub(super) fn copy(&self, coding: Coding) -> Option<&Option<Bytes>> {
        self.copies[coding as usize].content.get()
    }
}

struct Entries {
    /// Each with the bytes charged for it.
    by_path: LruCache<OsString, (Arc<CachedFile>, usize)>,
    bytes: usize,
}

impl Entries {
    fn charge(&mut self, bytes: usize) {
        self.bytes += bytes;
        while self.bytes > BUDGET
            && let Some((_, (_, charged))) = self.by_path.pop_lru()
        {
            self.bytes -= charged;
        }
    }
}

pub(super) struct Cache {
    entries: Mutex<Entries>,
    /// The best levels are slow, so copies are built one at a time.
    builder: Semaphore,
}

impl Cache {
    pub(super) fn new() -> Self {
        Self {
            entries: Mutex::new(Entries {
                by_path: LruCache::unbounded(),
                bytes: 0,
            }),
            builder: Semaphore::new(1),
        }
    }

    pub(super) fn get(&self, path: &OsStr) -> Option<Arc<CachedFile>> {
        self.entries
            .lock()
            .by_path
            .get(path)
            .map(|(file, _)| file.clone())
    }

    pub(super) fn insert(&self, path: &OsStr, file: Arc<CachedFile>) {
        let bytes = OVERHEAD + path.len() + file.content.len();
        let mut entries = self.entries.lock();
        let replaced = entries.by_path.put(path.into(), (file, bytes));
        entries.bytes -= replaced.map_or(0, |(_, charged)| charged);
        entries.charge(bytes);
    }

    /// Starts building a copy in the background, unless that has been done before.
    pub(super) fn request_copy(
        self: &Arc<Self>,
        path: &OsStr,
        file: &Arc<CachedFile>,
        coding: Coding,
    ) {
        if file.copies[coding as usize].requested.swap(true, Relaxed) {
            return;
        }
        // Weak, so that a waiting build keeps no evicted file in memory.
        let (cache, path, file) = (self.clone(), path.to_owned(), Arc::downgrade(file));
        tokio::spawn(async move {
            let _turn = cache.builder.acquire().await;
            let file = file.upgrade()?;
            let content = file.content.clone();
            let copy = off_loop(move || coding.compress(coding.best_level(), &content))
                .await
                .ok()?;
            let bytes = copy.as_ref().map_or(0, Bytes::len);
            file.copies[coding as usize].content.get_or_init(|| copy);
            let mut entries = cache.entries.lock();
            let (_, charged) = entries
                .by_path
                .peek_mut(&path)
                .filter(|(held, _)| Arc::ptr_eq(held, &file))?;
            *charged += bytes;
            entries.charge(bytes);
            Some(())
        });
    }
}
