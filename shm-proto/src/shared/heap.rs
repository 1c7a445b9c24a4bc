//! The mapping, and where things are in it: a header, the entries, the journal, and the arena.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Address, Settings, entry};
use crate::os::Segment;

/// Words of the header. All but the seeds start as 0.
pub(super) mod header {
    use super::Address;

    // What lock-free operations read has a cache line to itself.
    pub const HASH_SEED: Address = 1;
    pub const STOPPING: Address = 2;

    pub const LOCK: Address = 8;
    pub const JOURNAL_LENGTH: Address = 9;
    /// The first entry whose contents are still to be freed.
    pub const TO_EMPTY: Address = 10;
    pub const BYTES: Address = 11;
    pub const ENTRIES: Address = 12;
    pub const LAST_ID: Address = 13;
    pub const FREE_ENTRY: Address = 14;
    /// How many places in the entry table have ever been used.
    pub const ENTRY_PLACES: Address = 15;
    pub const LAST_IDENTITY: Address = 16;
    pub const DEADLOCKS: Address = 17;
    /// Waits that a shutdown ends.
    pub const CLOSABLE_WAITS: Address = 18;
    pub const ARENA_ORDER: Address = 19;
    pub const ARENA_USED: Address = 20;
    pub const ARENA_PEAK: Address = 21;
    /// A list, which takes two words.
    pub const MEMBERS: Address = 22;
    /// By kind, the operations on entries that have been freed.
    pub const PAST_OPERATIONS: Address = 24;
    /// By order.
    pub const FREE_BLOCKS: Address = 32;
    /// The entry whose version may be odd.
    pub const TOUCHED: Address = 95;
    /// Two entries of the heap's own, which are neither counted nor freed.
    pub const REGISTRY: Address = 96;
    pub const PARCELS: Address = REGISTRY + super::entry::WORDS;
    pub const END: Address = PARCELS + super::entry::WORDS;
}

pub(super) const PAGE_WORDS: u64 = 512;

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) journal: Address,
    pub(super) arena: Address,
    /// The arena can grow to 2 to this power words.
    pub(super) max_order: u64,
}

impl Layout {
    fn new(settings: &Settings) -> Self {
        let journal = header::END + settings.max_entries * entry::WORDS;
        // The largest transaction takes a hold on every entry and drops a reference to each.
        let records = 64 * settings.max_entries + 65_536;
        // Blocks are rounded up to a power of two, and holds are not accounted. Untouched pages
        // cost nothing.
        let arena_bytes = 4 * settings.max_bytes + (256 << 20);
        Self {
            journal,
            arena: (journal + 2 * records).next_multiple_of(PAGE_WORDS),
            max_order: (arena_bytes / 8).ilog2().into(),
        }
    }

    fn words(self) -> usize {
        (self.arena + (1 << self.max_order)) as usize
    }
}

pub struct Heap {
    segment: Segment,
    /// Closing any descriptor of this file would end the process's identities.
    pub(super) file: OwnedFd,
    pub(super) layout: Layout,
    pub settings: Settings,
}

pub(super) fn random() -> u64 {
    getrandom::u64().expect("the kernel gives random numbers")
}

impl Heap {
    pub fn create(settings: Settings) -> io::Result<Self> {
        let (segment, file) = Segment::create(Layout::new(&settings).words(), 0, true)?;
        let heap = Self::with(segment, file, settings);
        heap.put(header::HASH_SEED, random());
        // Leaves room for 2^52 ids that a JSON reader takes for exact.
        heap.put(header::LAST_ID, random() >> 12);
        Ok(heap)
    }

    pub fn open(file: OwnedFd, settings: Settings) -> io::Result<Self> {
        let segment = Segment::open(file.try_clone()?, Layout::new(&settings).words(), 0, true)?;
        Ok(Self::with(segment, file, settings))
    }

    fn with(segment: Segment, file: OwnedFd, settings: Settings) -> Self {
        segment.keep_out_of_core_dumps();
        Self {
            segment,
            file,
            layout: Layout::new(&settings),
            settings,
        }
    }

    /// For a process that has no identity of its own.
    pub fn share(&self) -> io::Result<OwnedFd> {
        self.file.try_clone()
    }

    /// Closes every channel and pool. Their waiters are woken by the next patrol.
    pub fn stop(&self) {
        self.put(header::STOPPING, 1);
    }

    pub fn is_stopping(&self) -> bool {
        self.get(header::STOPPING) != 0
    }

    /// Panics outside the heap.
    #[inline]
    pub(super) fn word(&self, at: Address) -> &AtomicU64 {
        self.segment.word(at as usize)
    }

    /// 0 outside the heap, where a reader without the lock may be led.
    #[inline]
    pub(super) fn get(&self, at: Address) -> u64 {
        (self.segment.words().get(at as usize)).map_or(0, |word| word.load(Acquire))
    }

    /// A word of a record whose address may be anything.
    #[inline]
    pub(super) fn field(&self, record: Address, offset: u64) -> u64 {
        self.get(record.wrapping_add(offset))
    }

    /// Bypasses the journal. Stores take effect in the order of the calls.
    #[inline]
    pub(super) fn put(&self, at: Address, value: u64) {
        #[cfg(test)]
        super::tests::before_store();
        self.word(at).store(value, Release);
    }

    #[inline]
    fn span(&self, at: Address, bytes: u64) -> Option<&[AtomicU64]> {
        (self.segment.words().get(at as usize..)?).get(..bytes.div_ceil(8) as usize)
    }

    /// Pads the last word with zeros.
    pub(super) fn put_bytes(&self, at: Address, bytes: &[u8]) {
        let words = (self.span(at, bytes.len() as u64)).expect("a block lies in the heap");
        let (whole, last) = as_words(bytes);
        for (word, value) in words.iter().zip(whole.chain([last])) {
            word.store(value, Release);
        }
    }

    /// Uses the start of `buffer`, which only ever grows.
    #[inline]
    pub(super) fn copy_bytes<'a>(
        &self,
        at: Address,
        len: u64,
        buffer: &'a mut Vec<u8>,
    ) -> &'a [u8] {
        let Some(words) = self.span(at, len) else {
            return &[];
        };
        if buffer.len() < words.len() * 8 {
            buffer.resize(words.len() * 8, 0);
        }
        for (bytes, word) in buffer.as_chunks_mut().0.iter_mut().zip(words) {
            *bytes = word.load(Acquire).to_le_bytes();
        }
        &buffer[..len as usize]
    }

    pub(super) fn get_bytes(&self, at: Address, len: u64) -> Vec<u8> {
        let mut bytes = Vec::new();
        let len = self.copy_bytes(at, len, &mut bytes).len();
        bytes.truncate(len);
        bytes
    }

    #[inline]
    pub(super) fn has_bytes(&self, at: Address, bytes: &[u8]) -> bool {
        let (whole, last) = as_words(bytes);
        self.span(at, bytes.len() as u64).is_some_and(|words| {
            (words.iter().zip(whole)).all(|(word, value)| word.load(Acquire) == value)
                && (words.get(bytes.len() / 8)).is_none_or(|word| word.load(Acquire) == last)
        })
    }

    /// For a statistic.
    #[inline]
    pub(super) fn count(&self, at: Address, amount: u64) {
        self.word(at).fetch_add(amount, Relaxed);
    }
}

/// The whole words, and the rest padded with zeros.
#[inline]
fn as_words(bytes: &[u8]) -> (impl Iterator<Item = u64>, u64) {
    let (whole, rest) = bytes.as_chunks();
    let last = (rest.iter().rev()).fold(0, |word, &byte| word << 8 | u64::from(byte));
    (whole.iter().map(|&word| u64::from_le_bytes(word)), last)
}
