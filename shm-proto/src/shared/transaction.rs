//! The lock and the journal.

use std::ops::Deref;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use nix::libc;

use super::heap::header::{BYTES, JOURNAL_LENGTH, LOCK, TOUCHED};
use super::{Address, Heap, Identity, Member, Refusal, Result, bell, entry};

const SPINS: u32 = 100;
const YIELDS: u32 = 20;
const NAP_NANOS: i64 = 50_000;

/// Proof that the lock is held.
pub struct Transaction<'a> {
    heap: &'a Heap,
    pub(super) member: Member,
    journal_length: u64,
    pub(super) has_freed: bool,
    /// Rung once the lock has been released.
    pub(super) bells: Vec<u64>,
}

impl Deref for Transaction<'_> {
    type Target = Heap;

    fn deref(&self) -> &Heap {
        self.heap
    }
}

impl Heap {
    /// Makes all of a change or none. `change` must not wait, nor start another.
    #[inline]
    pub fn change<T>(
        &self,
        member: Member,
        change: impl FnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        let mut transaction = (self.lock(member, u32::MAX)).expect("it has waited without limit");
        let bytes_before = self.get(BYTES);
        let mut result = change(&mut transaction);
        if self.get(BYTES) > bytes_before.max(self.settings.max_bytes) {
            result = result.and(Err(Refusal::Bytes(self.settings.max_bytes)));
        }
        if result.is_err() {
            transaction.roll_back();
        }
        transaction.finish();
        result
    }

    /// Gives up after about that many naps, unless it is `u32::MAX`.
    #[inline]
    pub(super) fn lock(&self, member: Member, naps: u32) -> Option<Transaction<'_>> {
        let mut transaction = Transaction {
            heap: self,
            member,
            journal_length: 0,
            has_freed: false,
            bells: Vec::new(),
        };
        (self.take_lock_from(0, member.identity) || transaction.contend(naps))
            .then_some(transaction)
    }

    fn take_lock_from(&self, holder: u64, taker: Identity) -> bool {
        (self.word(LOCK))
            .compare_exchange(holder, taker.0, Acquire, Relaxed)
            .is_ok()
    }

    /// Reads an entry's contents without the lock. `None` if they were changing.
    #[inline]
    pub(super) fn read_unlocked<T>(&self, entry: Address, read: impl FnOnce() -> T) -> Option<T> {
        let version = self.get(entry + entry::VERSION);
        let result = version.is_multiple_of(2).then(read)?;
        (self.get(entry + entry::VERSION) == version).then_some(result)
    }
}

impl Transaction<'_> {
    #[cold]
    fn contend(&mut self, naps: u32) -> bool {
        let mut round = 0u32;
        while naps == u32::MAX || round < SPINS + YIELDS + naps {
            let holder = self.get(LOCK);
            let is_dead = || round >= SPINS && !self.is_alive(Identity(holder));
            if (holder == 0 || is_dead()) && self.take_lock_from(holder, self.member.identity) {
                self.journal_length = self.get(JOURNAL_LENGTH);
                self.roll_back();
                self.conclude();
                return true;
            }
            match round {
                ..SPINS => std::hint::spin_loop(),
                _ if round < SPINS + YIELDS => std::thread::yield_now(),
                _ => nap(),
            }
            round = round.saturating_add(1);
        }
        false
    }

    #[inline]
    pub(super) fn set(&mut self, at: Address, value: u64) {
        let record = self.layout.journal + 2 * self.journal_length;
        assert!(record < self.layout.arena, "the journal is full");
        self.put(record, at);
        self.put(record + 1, self.get(at));
        self.journal_length += 1;
        self.put(JOURNAL_LENGTH, self.journal_length);
        self.put(at, value);
    }

    #[inline]
    pub(super) fn add(&mut self, at: Address, amount: i64) -> u64 {
        let value = self.get(at).wrapping_add_signed(amount);
        self.set(at, value);
        value
    }

    #[inline]
    pub(super) fn commit(&mut self) {
        (self.journal_length, self.has_freed) = (0, false);
        self.put(JOURNAL_LENGTH, 0);
    }

    /// If this is cut short, it can start again from the beginning.
    fn roll_back(&mut self) {
        for index in (0..self.journal_length).rev() {
            let record = self.layout.journal + 2 * index;
            self.put(self.get(record), self.get(record + 1));
        }
        self.commit();
    }

    /// Warns off readers without the lock, until the end of this transaction.
    pub(super) fn touch(&mut self, entry: Address) {
        if self.get(TOUCHED) != entry {
            assert_eq!(self.get(TOUCHED), 0, "one entry's contents at a time");
            self.put(TOUCHED, entry);
            let version = entry + entry::VERSION;
            self.put(version, self.get(version) | 1);
        }
    }

    /// What follows a commit or a rollback.
    #[inline]
    fn conclude(&mut self) {
        self.empty_entries();
        if let entry @ 1.. = self.get(TOUCHED) {
            let version = entry + entry::VERSION;
            self.put(version, (self.get(version) | 1) + 1);
            self.put(TOUCHED, 0);
        }
    }

    #[inline]
    pub(super) fn finish(mut self) {
        self.commit();
        self.conclude();
        self.put(LOCK, 0);
        if !self.bells.is_empty() {
            bell::ring(&self.bells);
        }
    }
}

/// Not through libc's own function, for which a worker stands in with one that runs other tasks.
fn nap() {
    let time = libc::timespec {
        tv_sec: 0,
        tv_nsec: NAP_NANOS,
    };
    // SAFETY: the time outlives the call, and the remainder may be null.
    unsafe { libc::syscall(libc::SYS_nanosleep, &raw const time, 0usize) };
}
