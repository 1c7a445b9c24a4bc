//! Maps. A key is any bytes.

use super::entry::KEYS;
use super::{Entry, Heap, Hold, Kind, Loaded, Refusal, Result, Stored, Transaction};

impl Heap {
    pub fn key_count(&self, map: Entry) -> u64 {
        self.get(map.at + KEYS)
    }

    /// Copies a key's value, if it has one, without the lock. `None` if that takes the lock: the map
    /// was changing, or the value refers to other entries.
    #[inline]
    pub fn peek<'a>(
        &self,
        map: Entry,
        key: &[u8],
        buffer: &'a mut Vec<u8>,
    ) -> Option<Option<&'a [u8]>> {
        self.read_unlocked(map.at, || {
            let Some(blob) = self.find(map.at, key) else {
                return Some(None);
            };
            let parts = self.parts(blob);
            (parts.reference_count == 0 && parts.len <= self.settings.max_value_size)
                .then(|| Some(self.copy_bytes(parts.bytes, parts.len, buffer)))
        })?
    }
}

impl Transaction<'_> {
    /// 0 means no limit.
    pub fn create_map(&mut self, max_keys: u64) -> Result<Hold> {
        Ok(self.create(Kind::Map, max_keys)?.1)
    }

    pub fn map_get(&mut self, map: Entry, key: &[u8]) -> Result<Option<Loaded>> {
        (self.find(map.at, key).map(|blob| self.load(blob))).transpose()
    }

    /// `None` stands for an absent key.
    pub fn map_holds(&self, map: Entry, key: &[u8], value: Option<&Stored>) -> bool {
        match (self.find(map.at, key), value) {
            (Some(blob), Some(value)) => self.has_value(blob, value),
            (blob, value) => blob.is_none() && value.is_none(),
        }
    }

    pub fn map_set(&mut self, map: Entry, key: &[u8], value: &Stored) -> Result<()> {
        let limit = self.limit(map);
        if limit != 0 && self.key_count(map) >= limit && self.find(map.at, key).is_none() {
            return Err(Refusal::Keys(limit));
        }
        self.insert(map.at, key, value)
    }

    pub fn map_remove(&mut self, map: Entry, key: &[u8]) -> Result<bool> {
        self.delete(map.at, key)
    }

    pub fn map_keys(&self, map: Entry) -> Vec<Vec<u8>> {
        self.all_keys(map.at)
    }

    /// It must be the transaction's last step. Returns how many keys there were.
    pub fn map_clear(&mut self, map: Entry) -> u64 {
        self.touch(map.at);
        self.empty_later(map.at);
        self.key_count(map)
    }
}
