//! The lines in which tasks wait for an entry.
//!
//! Nothing is handed to a waiter. After every change, and whenever a waiter leaves, as many at the
//! front are flagged as could now succeed. So one that dies or gives up passes its turn on.

use super::entry::LINES;
use super::heap::header::CLOSABLE_WAITS;
use super::hold::{ENTRY, ENTRY_LINKS, FLAGGED, MEMBER, Role, SINCE, claims};
use super::list::List;
use super::{Address, Entry, Heap, Hold, Kind, Result, Transaction, member};
use crate::monotonic_nanos;

/// The rest are flagged as these leave, which keeps each step short.
const MOST_FLAGGED_AT_ONCE: u64 = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Line {
    /// For an item, a lock, a value, a slot or a name.
    Takers,
    /// For room in a channel.
    Senders,
}

impl Line {
    pub(super) fn of(self, entry: Address) -> List {
        List {
            head: entry + LINES + 2 * self as u64,
            links: ENTRY_LINKS,
        }
    }
}

impl Heap {
    /// How many wait for a channel or a pool.
    pub fn closable_waits(&self) -> u64 {
        self.get(CLOSABLE_WAITS)
    }
}

impl Transaction<'_> {
    /// Call it in the transaction of the attempt that failed. `place` is the one taken earlier.
    pub fn queue(
        &mut self,
        entry: Entry,
        line: Line,
        task: i64,
        place: Option<Hold>,
    ) -> Result<Hold> {
        let place = match place {
            Some(place) => place,
            None => {
                let place = self.hold(entry, Role::Wait(line), task)?;
                self.put(place.at + SINCE, monotonic_nanos());
                self.count_wait(entry.at, 1);
                place
            }
        };
        self.put(place.at + FLAGGED, 0);
        if self.kind_at(entry.at) == Some(Kind::Pool) {
            self.recall_idle_slots(entry.at, 0);
        }
        Ok(place)
    }

    pub(super) fn count_wait(&mut self, entry: Address, amount: i64) {
        if matches!(self.kind_at(entry), Some(Kind::Channel | Kind::Pool)) {
            self.add(CLOSABLE_WAITS, amount);
        }
    }

    /// How many in that line could succeed now.
    fn openings(&self, entry: Address, line: Line) -> u64 {
        let is_free = u64::from(claims(entry).len(self) == 0);
        match self.kind_at(entry) {
            Some(Kind::Channel) => self.channel_openings(entry, line),
            Some(Kind::Pool) => self.pool_openings(entry),
            Some(Kind::Mutex) => is_free,
            Some(Kind::Once) => is_free * u64::MAX,
            _ => 0,
        }
    }

    #[inline]
    pub(super) fn rouse(&mut self, entry: Address) {
        for line in [Line::Takers, Line::Senders] {
            if line.of(entry).len(self) > 0 {
                let openings = self.openings(entry, line).min(MOST_FLAGGED_AT_ONCE);
                self.flag_waiters(line.of(entry), openings);
                if self.kind_at(entry) == Some(Kind::Pool) {
                    self.recall_idle_slots(entry, 0);
                }
            }
        }
    }

    pub(super) fn flag_waiters(&mut self, line: List, count: u64) {
        let mut waiter = self.get(line.head);
        for _ in 0..count.min(line.len(self)) {
            self.flag(waiter);
            waiter = self.get(waiter + ENTRY_LINKS);
        }
    }

    pub(super) fn flag(&mut self, hold: Address) {
        self.put(hold + FLAGGED, 1);
        self.ring(self.get(hold + MEMBER));
    }

    /// A process that has not answered its bell may be busy for long, or its ringer may have died.
    pub(super) fn repeat_wake_ups(&mut self) {
        for member in member::ALL.iter(self).collect::<Vec<_>>() {
            let unanswered = self.get(member + member::RUNG) != 0;
            if !unanswered && !self.is_stopping() {
                continue;
            }
            let holds: Vec<_> = Role::Claim.member_list(member).iter(self).collect();
            if unanswered && !holds.is_empty() {
                self.ring_again(member);
            }
            for hold in holds {
                let (Role::Wait(line), entry) = (self.role(hold), self.get(hold + ENTRY)) else {
                    continue;
                };
                if self.is_stopping() && self.openings(entry, line) > 0 {
                    self.flag(hold);
                } else if self.get(hold + FLAGGED) != 0 && self.openings(entry, line) > 0 {
                    let next = (line.of(entry).iter(self)).find(|&it| self.get(it + FLAGGED) == 0);
                    next.into_iter().for_each(|next| self.flag(next));
                }
            }
        }
    }
}
