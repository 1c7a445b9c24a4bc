//! What the supervisor shows of the heap. It reads without the lock and believes nothing, so a
//! figure may be a moment out of step with another.

use std::collections::BTreeMap;
use std::time::Duration;

use super::blob::referrers;
use super::heap::header;
use super::hold::{MARK, claims};
use super::{Entry, Heap, Kind, Line, Stored, WAIT_BUCKETS, channel, entry, pool};
use crate::monotonic_nanos;

/// No list or table is followed further.
const MOST_STEPS: usize = 100_000;
const READ_ATTEMPTS: usize = 8;

/// An entry that was alive a moment ago.
#[derive(Clone, Copy)]
pub struct View<'a> {
    heap: &'a Heap,
    pub entry: Entry,
    pub kind: Kind,
}

pub struct PoolTally {
    /// In the order of [`super::Acquisition`].
    pub acquisitions: [u64; 4],
    /// In the order of [`super::Eviction`].
    pub evictions: [u64; 3],
    pub waited: Duration,
    /// For each bucket and for longer waits, not cumulative.
    pub waits: [u64; WAIT_BUCKETS.len() + 1],
}

impl Heap {
    pub fn views(&self) -> impl Iterator<Item = View<'_>> {
        let places = (self.get(header::ENTRY_PLACES)).min(self.settings.max_entries);
        (0..places).filter_map(|place| self.view(self.entry_at(header::END + place * entry::WORDS)))
    }

    fn view(&self, entry: Entry) -> Option<View<'_>> {
        let kind =
            (entry.id != 0 && entry.at < self.layout.journal).then(|| self.kind_at(entry.at));
        Some(View {
            heap: self,
            entry,
            kind: kind??,
        })
    }

    /// Those on entries that have been freed.
    pub fn past_operations(&self, kind: Kind) -> u64 {
        self.get(header::PAST_OPERATIONS + kind as u64)
    }

    pub fn deadlocks(&self) -> u64 {
        self.get(header::DEADLOCKS)
    }
}

impl<'a> View<'a> {
    fn get(self, field: u64) -> u64 {
        self.heap.get(self.entry.at + field)
    }

    fn tally<const N: usize>(self, first: u64) -> [u64; N] {
        std::array::from_fn(|index| {
            self.heap
                .field(self.get(entry::TALLY), first + index as u64)
        })
    }

    fn since(self, field: u64) -> Duration {
        Duration::from_nanos(monotonic_nanos().saturating_sub(self.get(field)))
    }

    /// `None` if the contents were changing each time.
    fn steadily<T>(self, read: impl Fn() -> T) -> Option<T> {
        (0..READ_ATTEMPTS)
            .find_map(|_| self.heap.read_unlocked(self.entry.at, &read))
            .filter(|_| self.get(entry::ID) == self.entry.id)
    }

    pub fn references(self) -> u64 {
        self.get(entry::REFERENCES)
    }

    pub fn operations(self) -> u64 {
        self.get(entry::OPERATIONS)
    }

    pub fn bytes(self) -> u64 {
        self.get(entry::BYTES)
    }

    pub fn age(self) -> Duration {
        self.since(entry::BORN)
    }

    pub fn atomic_value(self) -> i64 {
        self.get(entry::STATE) as i64
    }

    pub fn waiters(self, line: Line) -> u64 {
        line.of(self.entry.at).len(self.heap)
    }

    /// The worker that has locked a mutex.
    pub fn holder(self) -> Option<u64> {
        (claims(self.entry.at).first(self.heap)).map(|claim| self.heap.worker_of(claim))
    }

    pub fn since_last_locked(self) -> Option<Duration> {
        (self.get(entry::TIME) != 0).then(|| self.since(entry::TIME))
    }

    /// A channel's items: those sent, and those that a batch left unsent.
    pub fn sent_and_dropped(self) -> [u64; 2] {
        self.tally(channel::SENT)
    }

    pub fn pool_tally(self) -> PoolTally {
        PoolTally {
            acquisitions: self.tally(pool::ACQUISITIONS),
            evictions: self.tally(pool::EVICTIONS),
            waited: Duration::from_nanos(self.tally::<1>(pool::WAITED_NANOS)[0]),
            waits: self.tally(pool::WAITS),
        }
    }

    pub fn idle_slots_by_worker(self) -> BTreeMap<u64, u64> {
        let mut idle = BTreeMap::new();
        for slot in claims(self.entry.at).iter(self.heap).take(MOST_STEPS) {
            if self.heap.field(slot, MARK) != 0 {
                *idle.entry(self.heap.worker_of(slot)).or_default() += 1;
            }
        }
        idle
    }

    /// Up to `count` keys of a map, each cut to `bytes`.
    pub fn sample_keys(self, count: usize, bytes: u64) -> Vec<Vec<u8>> {
        let read = || {
            let blobs = self
                .heap
                .blobs(self.entry.at, MOST_STEPS as u64)
                .take(count);
            blobs.map(|blob| self.heap.key(blob, bytes)).collect()
        };
        self.steadily(read).unwrap_or_default()
    }

    /// The value of a mutex or a once cell.
    pub fn value(self) -> Option<Stored> {
        self.steadily(|| {
            let blob = Some(self.get(entry::VALUE)).filter(|&blob| blob != 0)?;
            let (parts, mut value) = (self.heap.parts(blob), Stored::default());
            let len = parts.len.min(self.heap.settings.max_value_size);
            value.bytes = self.heap.get_bytes(parts.bytes, len);
            (value.references).extend(self.heap.references(blob).take(MOST_STEPS));
            Some(value)
        })?
    }

    /// Up to `count` entries that it refers to, each with the key that leads there, cut to `bytes`.
    pub fn edges(self, count: usize, bytes: u64) -> Vec<(Vec<u8>, View<'a>)> {
        let heap = self.heap;
        (referrers(self.entry.at).iter(heap).take(count))
            .flat_map(|blob| heap.references(blob).map(move |entry| (blob, entry)))
            .take(count)
            .filter_map(|(blob, entry)| Some((heap.key(blob, bytes), heap.view(entry)?)))
            .collect()
    }
}
