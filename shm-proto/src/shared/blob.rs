//! A stored value: its key if it has one, its encoded bytes, and the entries that it refers to.
//!
//! A blob belongs to one entry and never changes.

use super::entry::{REFERRERS, VALUE};
use super::list::List;
use super::{Address, Entry, Heap, Hold, Result, Transaction};

pub(super) const HASH: u64 = 0;
/// The key's in the upper half, and the value's in the lower.
const LENGTHS: u64 = 1;
const REFERENCE_COUNT: u64 = 2;
pub(super) const ITEM_LINKS: u64 = 3;
const REFERRER_LINKS: u64 = 5;
/// Then the bytes, then the references.
const KEY: u64 = 7;

/// A value on its way in. Whoever made it holds the entries that it refers to.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Stored {
    pub bytes: Vec<u8>,
    /// Each at most once. The bytes name them by position.
    pub references: Vec<Entry>,
}

/// A value on its way out, with holds that the receiver must release.
#[derive(Debug, Default)]
pub struct Loaded {
    pub bytes: Vec<u8>,
    pub references: Vec<Hold>,
}

pub(super) fn referrers(entry: Address) -> List {
    List {
        head: entry + REFERRERS,
        links: REFERRER_LINKS,
    }
}

/// Where the parts of a blob are. Without the lock, that may be anywhere.
pub(super) struct Parts {
    pub(super) key: Address,
    pub(super) key_len: u64,
    pub(super) bytes: Address,
    pub(super) len: u64,
    references: Address,
    pub(super) reference_count: u64,
}

impl Parts {
    #[inline]
    fn new(blob: Address, lengths: u64, reference_count: u64) -> Self {
        let (key_len, len) = (lengths >> 32, lengths & u64::from(u32::MAX));
        let key = blob.wrapping_add(KEY);
        let bytes = key.wrapping_add(key_len.div_ceil(8));
        Self {
            key,
            key_len,
            bytes,
            len,
            references: bytes.wrapping_add(len.div_ceil(8)),
            reference_count,
        }
    }

    pub(super) fn words(&self) -> u64 {
        KEY + self.references - self.key + self.reference_count
    }
}

impl Heap {
    #[inline]
    pub(super) fn parts(&self, blob: Address) -> Parts {
        let [lengths, count] = [LENGTHS, REFERENCE_COUNT].map(|field| self.field(blob, field));
        Parts::new(blob, lengths, count)
    }

    pub(super) fn references(&self, blob: Address) -> impl Iterator<Item = Entry> {
        let parts = self.parts(blob);
        (0..parts.reference_count).map(move |at| self.entry_at(self.field(parts.references, at)))
    }

    /// At most its first `limit` bytes.
    pub(super) fn key(&self, blob: Address, limit: u64) -> Vec<u8> {
        let parts = self.parts(blob);
        self.get_bytes(parts.key, parts.key_len.min(limit))
    }

    #[inline]
    pub(super) fn has_key(&self, blob: Address, key: &[u8]) -> bool {
        let parts = self.parts(blob);
        parts.key_len == key.len() as u64 && self.has_bytes(parts.key, key)
    }

    pub(super) fn has_value(&self, blob: Address, value: &Stored) -> bool {
        let parts = self.parts(blob);
        parts.len == value.bytes.len() as u64
            && self.has_bytes(parts.bytes, &value.bytes)
            && self.references(blob).eq(value.references.iter().copied())
    }
}

impl Transaction<'_> {
    pub(super) fn new_blob(
        &mut self,
        owner: Address,
        key: &[u8],
        value: &Stored,
    ) -> Result<Address> {
        for &entry in &value.references {
            self.retain(entry)?;
        }
        self.refuse_cycle(owner, &value.references)?;
        let (Ok(key_len), Ok(len)) = (u32::try_from(key.len()), u32::try_from(value.bytes.len()))
        else {
            return Err(super::Refusal::Bytes(u32::MAX.into()));
        };
        let lengths = u64::from(key_len) << 32 | u64::from(len);
        let count = value.references.len() as u64;
        let words = Parts::new(0, lengths, count).words();
        let blob = self.allocate(words)?;
        let parts = Parts::new(blob, lengths, count);
        self.put(blob + LENGTHS, lengths);
        self.put(blob + REFERENCE_COUNT, count);
        self.put_bytes(parts.key, key);
        self.put_bytes(parts.bytes, &value.bytes);
        for (at, entry) in (parts.references..).zip(&value.references) {
            self.put(at, entry.at);
        }
        if count > 0 {
            referrers(owner).push(self, blob);
        }
        self.charge(owner, 8 * words as i64);
        Ok(blob)
    }

    pub(super) fn drop_blob(&mut self, owner: Address, blob: Address) {
        let parts = self.parts(blob);
        if parts.reference_count > 0 {
            referrers(owner).remove(self, blob);
        }
        for at in parts.references..parts.references + parts.reference_count {
            self.let_go(self.get(at));
        }
        self.charge(owner, -8 * parts.words() as i64);
        self.free(blob);
    }

    pub(super) fn load(&mut self, blob: Address) -> Result<Loaded> {
        let (parts, mut loaded) = (self.parts(blob), Loaded::default());
        loaded.bytes = self.get_bytes(parts.bytes, parts.len);
        for entry in self.references(blob).collect::<Vec<_>>() {
            loaded.references.push(self.refer(entry)?);
        }
        Ok(loaded)
    }

    /// The value of a mutex or a once cell, or the callables of a pool.
    pub fn value(&mut self, entry: Entry) -> Result<Option<Loaded>> {
        let blob = self.get(entry.at + VALUE);
        (blob != 0).then(|| self.load(blob)).transpose()
    }

    pub fn set_value(&mut self, entry: Entry, value: &Stored) -> Result<()> {
        let old = self.get(entry.at + VALUE);
        if old != 0 && self.has_value(old, value) {
            return Ok(());
        }
        self.touch(entry.at);
        let blob = self.new_blob(entry.at, &[], value)?;
        self.set(entry.at + VALUE, blob);
        if old != 0 {
            self.drop_blob(entry.at, old);
        }
        Ok(())
    }

    pub(super) fn take_value(&mut self, entry: Address) -> Option<Address> {
        let blob = self.get(entry + VALUE);
        self.set(entry + VALUE, 0);
        (blob != 0).then_some(blob)
    }
}
