//! The table of entries, and their lives.

use std::sync::atomic::AtomicU64;

use super::heap::header;
use super::{Address, Heap, Hold, Refusal, Result, Transaction};
use crate::monotonic_nanos;

/// 0 once the last reference has gone.
pub(super) const ID: u64 = 0;
pub(super) const KIND: u64 = 1;
pub(super) const OPERATIONS: u64 = 2;
/// An atomic's value, or the state of another kind.
pub(super) const STATE: u64 = 3;
/// The bound of a map, a channel or a pool, or the failure mode of a once cell.
pub(super) const LIMIT: u64 = 4;
pub(super) const REFERENCES: u64 = 5;
pub(super) const BYTES: u64 = 6;
pub(super) const BORN: u64 = 7;
/// Odd while the contents change.
pub(super) const VERSION: u64 = 8;
pub(super) const TABLE: u64 = 9;
pub(super) const TABLE_SLOTS: u64 = 10;
pub(super) const KEYS: u64 = 11;
/// The one blob of a mutex, a once cell or a pool.
pub(super) const VALUE: u64 = 12;
/// A block of statistics.
pub(super) const TALLY: u64 = 13;
/// In the list of free entries, or of those to empty.
const NEXT: u64 = 14;
/// How far the table has been emptied.
pub(super) const CURSOR: u64 = 15;
// Lists: a channel's items, the blobs that refer to other entries, the holds that claim this
// entry, and two lines of waiters.
pub(super) const ITEMS: u64 = 16;
pub(super) const REFERRERS: u64 = 18;
pub(super) const CLAIMS: u64 = 20;
pub(super) const LINES: u64 = 22;
/// When a mutex was last locked, or a pool's idle timeout.
pub(super) const TIME: u64 = 26;
pub(super) const WORDS: u64 = 32;

const ACCOUNTED_BYTES: i64 = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Counter,
    Flag,
    Once,
    Atomic,
    Map,
    Mutex,
    Channel,
    Pool,
}

impl Kind {
    pub const ALL: [Self; 8] = [
        Self::Counter,
        Self::Flag,
        Self::Once,
        Self::Atomic,
        Self::Map,
        Self::Mutex,
        Self::Channel,
        Self::Pool,
    ];

    pub fn name(self) -> &'static str {
        [
            "Counter", "Flag", "Once", "Atomic", "Map", "Mutex", "Channel", "Pool",
        ][self as usize]
    }

    /// The number that the routes show.
    pub fn tag(self) -> u8 {
        [10, 11, 12, 13, 20, 30, 31, 50][self as usize]
    }
}

/// Names an entry without keeping it alive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Entry {
    pub(super) at: Address,
    pub(super) id: u64,
}

impl Entry {
    pub fn id(self) -> u64 {
        self.id
    }
}

impl Heap {
    pub(super) fn entry_at(&self, at: Address) -> Entry {
        let id = self.field(at, ID);
        Entry { at, id }
    }

    pub fn exists(&self, entry: Entry) -> bool {
        self.entry_at(entry.at) == entry
    }

    /// `None` for the heap's own entries.
    pub(super) fn kind_at(&self, at: Address) -> Option<Kind> {
        let index = self.field(at, KIND).checked_sub(1)?;
        Kind::ALL.get(index as usize).copied()
    }

    /// The caller holds a reference.
    pub fn kind(&self, entry: Entry) -> Kind {
        self.kind_at(entry.at).expect("a live entry has a kind")
    }

    /// The value of a counter, an atomic or a flag, to which the caller holds a reference.
    #[inline]
    pub fn atomic(&self, entry: Entry) -> &AtomicU64 {
        self.word(entry.at + STATE)
    }

    /// 0 for a map without one.
    pub fn limit(&self, entry: Entry) -> u64 {
        self.get(entry.at + LIMIT)
    }

    #[inline]
    pub fn count_operation(&self, entry: Entry) {
        if self.settings.counts_operations {
            self.count(entry.at + OPERATIONS, 1);
        }
    }

    pub fn entry_count(&self) -> u64 {
        self.get(header::ENTRIES)
    }

    pub fn accounted_bytes(&self) -> u64 {
        self.get(header::BYTES)
    }
}

impl Transaction<'_> {
    pub fn create_atomic(&mut self, kind: Kind, value: u64) -> Result<Hold> {
        let (at, hold) = self.create(kind, 0)?;
        self.set(at + STATE, value);
        Ok(hold)
    }

    /// A new entry, and the first reference to it.
    pub(super) fn create(&mut self, kind: Kind, limit: u64) -> Result<(Address, Hold)> {
        if self.add(header::ENTRIES, 1) > self.settings.max_entries {
            return Err(Refusal::Entries(self.settings.max_entries));
        }
        let at = match self.get(header::FREE_ENTRY) {
            0 => header::END + (self.add(header::ENTRY_PLACES, 1) - 1) * WORDS,
            at => at,
        };
        self.set(header::FREE_ENTRY, self.get(at + NEXT));
        let id = self.add(header::LAST_ID, 1);
        // An emptied entry has zeros in the other words.
        for (field, value) in [
            (KIND, kind as u64 + 1),
            (OPERATIONS, 0),
            (STATE, 0),
            (TIME, 0),
            (LIMIT, limit),
            (BORN, monotonic_nanos()),
            (ID, id),
        ] {
            self.set(at + field, value);
        }
        self.charge(at, ACCOUNTED_BYTES);
        Ok((at, self.refer(Entry { at, id })?))
    }

    pub(super) fn create_tally(&mut self, entry: Address, words: u64) -> Result<()> {
        let tally = self.allocate_zeroed(words)?;
        self.set(entry + TALLY, tally);
        Ok(())
    }

    pub(super) fn charge(&mut self, entry: Address, bytes: i64) {
        self.add(entry + BYTES, bytes);
        self.add(header::BYTES, bytes);
    }

    pub(super) fn retain(&mut self, entry: Entry) -> Result<()> {
        if !self.exists(entry) {
            return Err(Refusal::Stale);
        }
        self.add(entry.at + REFERENCES, 1);
        Ok(())
    }

    pub(super) fn let_go(&mut self, entry: Address) {
        let remaining = self.add(entry + REFERENCES, -1);
        match self.kind_at(entry) {
            Some(_) if remaining == 0 => {
                self.set(entry + ID, 0);
                self.empty_later(entry);
            }
            Some(Kind::Pool) => self.recall_if_abandoned(entry),
            _ => {}
        }
    }

    /// Its contents are freed after the commit, before the lock is released.
    pub(super) fn empty_later(&mut self, entry: Address) {
        self.set(entry + NEXT, self.get(header::TO_EMPTY));
        self.set(header::TO_EMPTY, entry);
    }

    #[inline]
    pub(super) fn empty_entries(&mut self) {
        while let entry @ 1.. = self.get(header::TO_EMPTY) {
            self.empty_further(entry);
            self.commit();
        }
    }

    fn empty_further(&mut self, entry: Address) {
        let blob = (self.take_any_from_table(entry))
            .or_else(|| self.take_item(entry))
            .or_else(|| self.take_value(entry));
        if let Some(blob) = blob {
            return self.drop_blob(entry, blob);
        }
        self.set(header::TO_EMPTY, self.get(entry + NEXT));
        // A map that has been cleared lives on.
        let Some(kind) = self.kind_at(entry).filter(|_| self.get(entry + ID) == 0) else {
            return;
        };
        if let tally @ 1.. = self.get(entry + TALLY) {
            self.free(tally);
            self.set(entry + TALLY, 0);
        }
        let operations = self.get(entry + OPERATIONS) as i64;
        self.add(header::PAST_OPERATIONS + kind as u64, operations);
        self.charge(entry, -ACCOUNTED_BYTES);
        self.add(header::ENTRIES, -1);
        self.set(entry + NEXT, self.get(header::FREE_ENTRY));
        self.set(header::FREE_ENTRY, entry);
    }
}
