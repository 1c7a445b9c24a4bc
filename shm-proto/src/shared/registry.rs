//! Names for entries: a table whose values each refer to one.

use super::heap::header::REGISTRY;
use super::hold::{NAME, Role, claims};
use super::{Entry, Hold, Owner, Refusal, Result, Stored, Transaction};

#[derive(Debug)]
pub enum Lookup {
    /// A reference to the entry.
    Bound(Hold),
    /// The name was free. Until this is released, nobody else can bind it.
    Claimed(Hold),
    BeingBound(Owner),
}

impl Entry {
    /// What a task waits for while another binds its name.
    pub const REGISTRY: Self = Self {
        at: REGISTRY,
        id: 0,
    };
}

impl Transaction<'_> {
    pub fn look_up(&mut self, name: &[u8], task: i64) -> Result<Lookup> {
        let bound = (self.find(REGISTRY, name)).and_then(|blob| self.references(blob).next());
        if let Some(entry) = bound {
            return self.refer(entry).map(Lookup::Bound);
        } else if self.is_stopping() {
            return Err(Refusal::Stopping);
        }
        let is_for_name = |&claim: &u64| self.has_key(self.get(claim + NAME), name);
        if let Some(claim) = claims(REGISTRY).iter(self).find(is_for_name) {
            return Ok(Lookup::BeingBound(self.owner(claim, task)));
        }
        let claim = self.hold(Entry::REGISTRY, Role::Claim, task)?;
        let blob = self.new_blob(REGISTRY, name, &Stored::default())?;
        self.put(claim.at + NAME, blob);
        Ok(Lookup::Claimed(claim))
    }

    /// The caller has claimed the name.
    pub fn bind(&mut self, name: &[u8], entry: Entry) -> Result<()> {
        let value = Stored {
            bytes: Vec::new(),
            references: vec![entry],
        };
        self.insert(REGISTRY, name, &value)
    }

    pub fn unbind(&mut self, name: &[u8]) -> Result<bool> {
        self.delete(REGISTRY, name)
    }

    pub fn names(&self) -> Vec<Vec<u8>> {
        self.all_keys(REGISTRY)
    }
}
