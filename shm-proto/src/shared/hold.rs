//! What a process has of an entry. Each hold is on its member's list, and counts as a reference.

use super::entry::CLAIMS;
use super::list::List;
use super::{Address, Entry, Heap, Line, Result, Transaction, member};

const ROLE: u64 = 0;
pub(super) const MEMBER: u64 = 1;
pub(super) const ENTRY: u64 = 2;
const PINNED: u64 = 3;
const MEMBER_LINKS: u64 = 4;
const REFERENCE_WORDS: u64 = 6;
// A plain reference ends here.
pub(super) const ENTRY_LINKS: u64 = 6;
pub(super) const TASK: u64 = 8;
/// Asks the owner to look at it.
pub(super) const FLAGGED: u64 = 9;
pub(super) const SINCE: u64 = 10;
/// Whether a slot is idle, or a wait is part of a deadlock.
pub(super) const MARK: u64 = 11;
/// A blob with the name that is being bound.
pub(super) const NAME: u64 = 12;
const WORDS: u64 = 13;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Reference,
    /// On a mutex, a once cell, a name, or one slot of a pool.
    Claim,
    Wait(Line),
}

impl Role {
    const ALL: [Self; 4] = [
        Self::Reference,
        Self::Claim,
        Self::Wait(Line::Takers),
        Self::Wait(Line::Senders),
    ];

    /// The entry's list of such holds.
    fn list(self, entry: Address) -> Option<List> {
        match self {
            Self::Reference => None,
            Self::Claim => Some(claims(entry)),
            Self::Wait(line) => Some(line.of(entry)),
        }
    }

    /// The member's. References are apart, since there may be very many.
    pub(super) fn member_list(self, member: Address) -> List {
        let head = match self {
            Self::Reference => member::REFERENCES,
            _ => member::CLAIMS_AND_WAITS,
        };
        List {
            head: member + head,
            links: MEMBER_LINKS,
        }
    }
}

pub(super) fn claims(entry: Address) -> List {
    List {
        head: entry + CLAIMS,
        links: ENTRY_LINKS,
    }
}

/// Valid until it is released, which must happen at most once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Hold {
    pub(super) at: Address,
    pub(super) entry: Entry,
}

impl Hold {
    #[inline]
    pub fn entry(self) -> Entry {
        self.entry
    }
}

impl Heap {
    pub(super) fn role(&self, hold: Address) -> Role {
        Role::ALL[self.get(hold + ROLE) as usize]
    }

    /// Whether a wait is worth another try, or an idle slot is wanted back.
    pub fn is_flagged(&self, hold: Hold) -> bool {
        self.get(hold.at + FLAGGED) != 0
    }
}

impl Transaction<'_> {
    /// Fails if the entry has gone.
    pub fn refer(&mut self, entry: Entry) -> Result<Hold> {
        self.hold(entry, Role::Reference, 0)
    }

    pub(super) fn hold(&mut self, entry: Entry, role: Role, task: i64) -> Result<Hold> {
        self.retain(entry)?;
        let list = role.list(entry.at);
        let at = self.allocate_zeroed(list.map_or(REFERENCE_WORDS, |_| WORDS))?;
        let index = Role::ALL.iter().position(|&known| known == role);
        self.put(at + ROLE, index.expect("every role is listed") as u64);
        self.put(at + MEMBER, self.member.at);
        self.put(at + ENTRY, entry.at);
        role.member_list(self.member.at).push(self, at);
        if let Some(list) = list {
            self.put(at + TASK, task as u64);
            list.push(self, at);
        }
        Ok(Hold { at, entry })
    }

    /// Does nothing for one that is pinned.
    pub fn release(&mut self, hold: Hold) {
        if self.get(hold.at + PINNED) == 0 {
            self.release_at(hold.at);
        }
    }

    fn release_at(&mut self, hold: Address) {
        let (role, entry) = (self.role(hold), self.get(hold + ENTRY));
        (role.member_list(self.get(hold + MEMBER))).remove(self, hold);
        if let Some(list) = role.list(entry) {
            list.remove(self, hold);
            match role {
                Role::Claim => self.end_claim(entry, hold),
                _ => self.count_wait(entry, -1),
            }
            self.rouse(entry);
        }
        self.let_go(entry);
        self.free(hold);
    }

    fn end_claim(&mut self, entry: Address, claim: Address) {
        self.set_idle(claim, false);
        if let name @ 1.. = self.get(claim + NAME) {
            self.drop_blob(entry, name);
            self.flag_waiters(Line::Takers.of(entry), u64::MAX);
        }
    }

    /// Keeps this member's present holds for the rest of its life.
    pub fn pin_holds(&mut self) {
        for role in [Role::Claim, Role::Reference] {
            for hold in role.member_list(self.member.at).iter(self) {
                self.put(hold + PINNED, 1);
            }
        }
    }

    /// Releases all of this member's that are not pinned. It commits as it goes.
    pub fn release_holds(&mut self) {
        self.release_holds_of(self.member.at, false);
    }

    pub(super) fn release_holds_of(&mut self, member: Address, even_pinned: bool) {
        for role in [Role::Claim, Role::Reference] {
            // The pinned ones are the oldest.
            while let Some(hold) = role.member_list(member).last(self)
                && (even_pinned || self.get(hold + PINNED) == 0)
            {
                self.release_at(hold);
                self.commit();
            }
        }
    }
}
