//! Mutexes and once cells: one value, and at most one claim on it.

use super::entry::{STATE, TIME, VALUE};
use super::heap::header::DEADLOCKS;
use super::hold::{ENTRY, MARK, MEMBER, Role, TASK, claims};
use super::member::WORKER;
use super::{Address, Entry, Heap, Hold, Kind, Result, Stored, Transaction};
use crate::monotonic_nanos;
use crate::notice::Deadlock;

/// Who has claimed something, as seen by one task.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    ThisTask,
    ThisProcess,
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnceState {
    Uninitialized,
    Pending,
    Ready,
    /// Its value describes the failure.
    Poisoned,
}

impl Heap {
    /// A corrupted mutex or a poisoned cell.
    pub fn is_spoiled(&self, cell: Entry) -> bool {
        self.get(cell.at + STATE) != 0
    }

    /// Without the lock, it may show a change that is then undone.
    pub fn once_state(&self, once: Entry) -> OnceState {
        match self.get(once.at + VALUE) {
            _ if self.is_spoiled(once) => OnceState::Poisoned,
            0 if claims(once.at).len(self) > 0 => OnceState::Pending,
            0 => OnceState::Uninitialized,
            _ => OnceState::Ready,
        }
    }

    pub fn poisons(&self, once: Entry) -> bool {
        self.limit(once) != 0
    }

    pub fn is_deadlocked(&self, wait: Hold) -> bool {
        self.get(wait.at + MARK) != 0
    }

    pub(super) fn worker_of(&self, hold: Address) -> u64 {
        self.field(self.field(hold, MEMBER), WORKER)
    }

    /// The wait for a mutex of the task that has this claim.
    fn wait_behind(&self, claim: Address) -> Option<Address> {
        (Role::Claim.member_list(self.get(claim + MEMBER)).iter(self)).find(|&hold| {
            matches!(self.role(hold), Role::Wait(_))
                && self.get(hold + TASK) == self.get(claim + TASK)
                && self.kind_at(self.get(hold + ENTRY)) == Some(Kind::Mutex)
        })
    }
}

impl Transaction<'_> {
    pub fn create_mutex(&mut self, value: &Stored) -> Result<Hold> {
        let (_, hold) = self.create(Kind::Mutex, 0)?;
        self.set_value(hold.entry, value)?;
        Ok(hold)
    }

    pub fn create_once(&mut self, poisons: bool) -> Result<Hold> {
        Ok(self.create(Kind::Once, poisons.into())?.1)
    }

    /// Releasing the hold unlocks it.
    pub fn claim(&mut self, cell: Entry, task: i64) -> Result<std::result::Result<Hold, Owner>> {
        if let Some(claim) = claims(cell.at).first(self) {
            return Ok(Err(self.owner(claim, task)));
        }
        self.put(cell.at + TIME, monotonic_nanos());
        self.hold(cell, Role::Claim, task).map(Ok)
    }

    pub(super) fn owner(&self, claim: Address, task: i64) -> Owner {
        match self.get(claim + MEMBER) == self.member.at {
            true if self.get(claim + TASK) == task as u64 => Owner::ThisTask,
            true => Owner::ThisProcess,
            false => Owner::Other,
        }
    }

    /// Gives a once cell that nobody has claimed its value.
    pub fn settle(&mut self, once: Entry, value: &Stored) -> Result<()> {
        self.set_value(once, value).map(|()| self.rouse(once.at))
    }

    pub fn spoil(&mut self, cell: Entry) {
        self.set(cell.at + STATE, 1);
    }

    /// Follows the holders from a wait for a mutex. If they lead back to it, all those waits are
    /// marked and flagged. Each deadlock is reported once.
    pub fn find_deadlock(&mut self, start: Hold) -> Option<Deadlock> {
        let holder = |wait: Address| claims(self.get(wait + ENTRY)).first(self);
        let mut waits = vec![start.at];
        loop {
            match self.wait_behind(holder(*waits.last()?)?)? {
                next if next == start.at => break,
                next if waits.contains(&next) => return None,
                next => waits.push(next),
            }
        }
        if waits.iter().all(|&wait| self.get(wait + MARK) != 0) {
            return None;
        }
        let mutex = |&wait: &Address| self.entry_at(self.get(wait + ENTRY)).id;
        let deadlock = Deadlock {
            waiting_worker: self.worker_of(start.at),
            holding_worker: self.worker_of(holder(start.at)?),
            mutexes: waits.iter().map(mutex).collect(),
        };
        for wait in waits {
            self.set(wait + MARK, 1);
            self.flag(wait);
        }
        self.add(DEADLOCKS, 1);
        Some(deadlock)
    }
}
