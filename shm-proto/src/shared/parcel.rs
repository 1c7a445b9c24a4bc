//! Keeps entries alive while bytes that refer to them travel from one process to another.

use super::heap::header::{LAST_ID, PARCELS};
use super::{Entry, Heap, Hold, Identity, Refusal, Result, Stored, Transaction};

/// It lasts until it is opened, or until its keeper has died.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Parcel(pub [u8; Parcel::BYTES]);

impl Parcel {
    pub const BYTES: usize = 16;
}

fn keeper(key: &[u8]) -> u64 {
    key.first_chunk()
        .map_or(0, |&word| u64::from_le_bytes(word))
}

impl Heap {
    pub(super) fn parcel_keepers(&self) -> impl Iterator<Item = u64> {
        (self.blobs(PARCELS, u64::MAX)).map(|blob| self.get(self.parts(blob).key))
    }
}

impl Transaction<'_> {
    pub fn wrap(&mut self, references: Vec<Entry>, keeper: Identity) -> Result<Parcel> {
        let serial = self.add(LAST_ID, 1);
        let parcel = Parcel((u128::from(serial) << 64 | u128::from(keeper.0)).to_le_bytes());
        let value = Stored {
            bytes: Vec::new(),
            references,
        };
        self.insert(PARCELS, &parcel.0, &value)?;
        Ok(parcel)
    }

    /// Turns its references into holds of this member.
    pub fn unwrap(&mut self, parcel: Parcel) -> Result<Vec<Hold>> {
        let loaded = self.load(self.find(PARCELS, &parcel.0).ok_or(Refusal::Stale)?)?;
        self.discard(parcel)?;
        Ok(loaded.references)
    }

    /// Does nothing for one that has gone.
    pub fn discard(&mut self, parcel: Parcel) -> Result<()> {
        self.delete(PARCELS, &parcel.0).map(drop)
    }

    pub(super) fn drop_parcels_of(&mut self, dead: &[u64]) {
        for key in self.all_keys(PARCELS) {
            if dead.contains(&keeper(&key)) {
                let _ = self.delete(PARCELS, &key);
                self.commit();
            }
        }
    }
}
