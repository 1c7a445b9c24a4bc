//! An entry's hash table of blobs, with linear probing. A resize builds a new one beside it.

use std::hash::{BuildHasher, Hasher};

use super::blob::HASH;
use super::entry::{CURSOR, KEYS, TABLE, TABLE_SLOTS};
use super::heap::header::HASH_SEED;
use super::{Address, Heap, Result, Stored, Transaction};

const MIN_SLOTS: u64 = 7;

/// Accounted in place of the table's real size, which depends on its history.
pub(super) const BYTES_PER_KEY: i64 = 16;

/// Scales instead of masking, so that a table can fill its block to the last word.
#[inline]
fn home(hash: u64, slots: u64) -> u64 {
    ((u128::from(hash) * u128::from(slots)) >> 64) as u64
}

#[inline]
fn probe(start: u64, slots: u64) -> impl Iterator<Item = u64> {
    (start..slots).chain(0..start)
}

impl Heap {
    #[inline]
    fn hash(&self, key: &[u8]) -> u64 {
        let mut hasher =
            foldhash::quality::FixedState::with_seed(self.get(HASH_SEED)).build_hasher();
        hasher.write(key);
        hasher.finish()
    }

    #[inline]
    fn table(&self, entry: Address) -> (Address, u64) {
        (self.get(entry + TABLE), self.get(entry + TABLE_SLOTS))
    }

    /// The key's slot and its blob.
    #[inline]
    fn locate(&self, entry: Address, key: &[u8]) -> Option<(u64, Address)> {
        let ((table, slots), hash) = (self.table(entry), self.hash(key));
        let mut slot = home(hash, slots);
        for _ in 0..slots {
            match self.field(table, slot) {
                0 => break,
                blob if self.field(blob, HASH) == hash && self.has_key(blob, key) => {
                    return Some((slot, blob));
                }
                _ => slot = if slot + 1 == slots { 0 } else { slot + 1 },
            }
        }
        None
    }

    #[inline]
    pub(super) fn find(&self, entry: Address, key: &[u8]) -> Option<Address> {
        self.locate(entry, key).map(|(_, blob)| blob)
    }

    /// Those in the first `most_slots` slots.
    pub(super) fn blobs(&self, entry: Address, most_slots: u64) -> impl Iterator<Item = Address> {
        let (table, slots) = self.table(entry);
        (0..slots.min(most_slots))
            .map(move |slot| self.field(table, slot))
            .filter(|&blob| blob != 0)
    }

    pub(super) fn all_keys(&self, entry: Address) -> Vec<Vec<u8>> {
        (self.blobs(entry, u64::MAX))
            .map(|blob| self.key(blob, u64::MAX))
            .collect()
    }

    fn vacancy(&self, (table, slots): (Address, u64), blob: Address) -> Address {
        let mut slots = probe(home(self.get(blob + HASH), slots), slots).map(|slot| table + slot);
        slots
            .find(|&at| self.get(at) == 0)
            .expect("no table is full")
    }
}

impl Transaction<'_> {
    /// Adds or replaces.
    pub(super) fn insert(&mut self, entry: Address, key: &[u8], value: &Stored) -> Result<()> {
        self.touch(entry);
        let blob = self.new_blob(entry, key, value)?;
        self.put(blob + HASH, self.hash(key));
        let (table, slots) = self.table(entry);
        if let Some((slot, old)) = self.locate(entry, key) {
            self.set(table + slot, blob);
            self.drop_blob(entry, old);
            return Ok(());
        }
        if self.count_keys(entry, 1) * 3 > slots * 2 {
            self.resize(entry, (2 * slots + 1).max(MIN_SLOTS))?;
        }
        self.set(self.vacancy(self.table(entry), blob), blob);
        Ok(())
    }

    /// Returns whether the key was there.
    pub(super) fn delete(&mut self, entry: Address, key: &[u8]) -> Result<bool> {
        let Some((mut gap, blob)) = self.locate(entry, key) else {
            return Ok(false);
        };
        self.touch(entry);
        let (table, slots) = self.table(entry);
        // Moves up those that a search could no longer reach.
        for slot in probe(gap, slots).skip(1) {
            let later @ 1.. = self.get(table + slot) else {
                break;
            };
            let distance_from = |start| (slot + slots - start) % slots;
            if distance_from(home(self.get(later + HASH), slots)) >= distance_from(gap) {
                self.set(table + gap, later);
                gap = slot;
            }
        }
        self.set(table + gap, 0);
        match self.count_keys(entry, -1) {
            0 => self.replace_table(entry, 0, 0),
            // Without memory for a smaller table, the old one stays.
            keys if keys * 8 < slots && slots > MIN_SLOTS => _ = self.resize(entry, slots / 2),
            _ => {}
        }
        self.drop_blob(entry, blob);
        Ok(true)
    }

    fn count_keys(&mut self, entry: Address, added: i64) -> u64 {
        self.charge(entry, added * BYTES_PER_KEY);
        self.add(entry + KEYS, added)
    }

    fn resize(&mut self, entry: Address, slots: u64) -> Result<()> {
        let table = self.allocate_zeroed(slots)?;
        for blob in self.blobs(entry, u64::MAX) {
            self.put(self.vacancy((table, slots), blob), blob);
        }
        self.replace_table(entry, table, slots);
        Ok(())
    }

    fn replace_table(&mut self, entry: Address, table: Address, slots: u64) {
        let old = self.get(entry + TABLE);
        self.set(entry + TABLE, table);
        self.set(entry + TABLE_SLOTS, slots);
        if old != 0 {
            self.free(old);
        }
    }

    /// For emptying, since the table cannot be searched again until it has gone.
    pub(super) fn take_any_from_table(&mut self, entry: Address) -> Option<Address> {
        let (table @ 1.., slots) = self.table(entry) else {
            return None;
        };
        let found = (self.get(entry + CURSOR)..slots).find(|slot| self.get(table + slot) != 0);
        self.set(entry + CURSOR, found.map_or(0, |slot| slot + 1));
        if found.is_none() {
            self.count_keys(entry, -(self.get(entry + KEYS) as i64));
            self.replace_table(entry, 0, 0);
        }
        found.map(|slot| self.get(table + slot))
    }
}
