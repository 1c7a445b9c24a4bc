//! Holds pages, and what is known about other keys, within a number of bytes.

use std::sync::Arc;

use arc_swap::ArcSwap;
use bytes::Bytes;
use http::HeaderName;
use parking_lot::Mutex;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{OptionsBuilder, Weighter};

use super::page::StoredPage;
use crate::compression::Codings;

/// What the tables and the allocator take for an entry, beside its key and its content.
const ENTRY_OVERHEAD: usize = 320;
/// A request waits while its shard's table grows, and a page must fit into one shard.
const SHARD_BYTES: u64 = 8 << 20;
const FREED_AT_ONCE: usize = 128;

#[derive(Clone)]
pub(super) enum PageRecord {
    Page(Arc<StoredPage>),
    /// The pages are under keys that have these headers too.
    Varies(Arc<[HeaderName]>),
    /// The last response was marked for storing, but could not be kept.
    Cacheable,
    Uncacheable,
}

/// The weight is fixed, since the table asks for it again when the entry leaves.
#[derive(Clone)]
struct Weighed(PageRecord, u64);

#[derive(Clone)]
struct ByWeight;

impl Weighter<Arc<[u8]>, Weighed> for ByWeight {
    fn weight(&self, _: &Arc<[u8]>, entry: &Weighed) -> u64 {
        entry.1
    }
}

type PageTable = Cache<Arc<[u8]>, Weighed, ByWeight>;

fn new_table(bytes: u64) -> Arc<PageTable> {
    let options = OptionsBuilder::new()
        .shards(1 << (bytes / SHARD_BYTES).clamp(1, 256).ilog2())
        .estimated_items_capacity((bytes / 8192).max(1) as usize)
        .weight_capacity(bytes)
        // The rest is for new pages, which must last until their second request.
        .hot_allocation(0.8)
        .build()
        .expect("both capacities are set");
    let lifecycle = DefaultLifecycle::default();
    Cache::with_options(options, ByWeight, Default::default(), lifecycle).into()
}

pub(super) struct PageStore {
    table: ArcSwap<PageTable>,
    /// Held while the table is replaced or resized, so that a purge cannot undo a new size.
    capacity: Mutex<u64>,
}

impl PageStore {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self {
            table: new_table(0).into(),
            capacity: Mutex::new(0),
        })
    }

    pub(super) fn get(&self, key: &[u8]) -> Option<PageRecord> {
        self.table.load().get(key).map(|it| it.0)
    }

    pub(super) fn put(&self, key: Arc<[u8]>, record: PageRecord) {
        let content = match &record {
            PageRecord::Page(page) => page.size(),
            PageRecord::Varies(names) => names.iter().map(|it| it.as_str().len() + 64).sum(),
            PageRecord::Cacheable | PageRecord::Uncacheable => 0,
        };
        // The allocator rounds each size up, by an eighth on average.
        let weight = ENTRY_OVERHEAD + (key.len() + content) * 9 / 8;
        self.table
            .load()
            .insert(key, Weighed(record, weight as u64));
    }

    /// A body for the page under `key`, which is weighed again whenever a coding is added.
    pub(super) fn body(self: &Arc<Self>, key: Arc<[u8]>, plain: &[u8]) -> Arc<Codings> {
        let store = Arc::downgrade(self);
        Codings::new(Bytes::copy_from_slice(plain), move || {
            if let Some(store) = store.upgrade()
                && let Some(record) = store.get(&key)
            {
                store.put(key.clone(), record);
            }
        })
    }

    /// The bytes in use, and the limit.
    pub(super) fn usage(&self) -> (u64, u64) {
        let table = self.table.load();
        (table.weight(), table.capacity())
    }

    pub(super) fn resize(&self, bytes: u64) {
        let mut capacity = self.capacity.lock();
        match std::mem::replace(&mut *capacity, bytes) == 0 || bytes == 0 {
            true => self.start_afresh(bytes),
            false => self.table.load().set_capacity(bytes),
        }
    }

    pub(super) fn clear(&self) {
        let capacity = self.capacity.lock();
        self.start_afresh(*capacity);
    }

    fn start_afresh(&self, bytes: u64) {
        let old = self.table.swap(new_table(bytes));
        if !old.is_empty() {
            tokio::spawn(free_gradually(old));
        }
    }
}

/// Freeing many pages at once holds up requests, even when another thread does it.
async fn free_gradually(table: Arc<PageTable>) {
    let mut pages = table.drain();
    while pages.by_ref().take(FREED_AT_ONCE).count() > 0 {
        tokio::task::yield_now().await;
    }
}
