//! Pools: a budget of slots, each a claim of the process that has its resource.

use super::entry::{LIMIT, REFERENCES, STATE, TALLY, TIME};
use super::hold::{ENTRY, FLAGGED, MARK, MEMBER, Role, SINCE, claims};
use super::{Address, Entry, Heap, Hold, Kind, Line, Result, Transaction};
use crate::monotonic_nanos;

/// Upper bounds in seconds.
pub const WAIT_BUCKETS: [f64; 8] = [0.0001, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0];

/// Moving a slot to another process costs a resource, so a waiter there lets those here pass it
/// for this long.
const PATIENCE_NANOS: u64 = 20_000_000;

// Words of the tally.
pub(super) const ACQUISITIONS: u64 = 0;
pub(super) const EVICTIONS: u64 = 4;
pub(super) const WAITED_NANOS: u64 = 7;
pub(super) const WAITS: u64 = 8;
const TALLY_WORDS: u64 = WAITS + WAIT_BUCKETS.len() as u64 + 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Acquisition {
    Ok,
    Timeout,
    Closed,
    Saturated,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Eviction {
    IdleTimeout,
    Evict,
    Shutdown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PoolStats {
    pub in_use: u64,
    pub idle: u64,
    pub waiting: u64,
    pub max_size: u64,
}

impl PoolStats {
    pub fn size(self) -> u64 {
        self.in_use + self.idle
    }
}

impl Heap {
    pub fn pool_stats(&self, pool: Entry) -> PoolStats {
        let idle = self.get(pool.at + STATE);
        PoolStats {
            in_use: claims(pool.at).len(self).saturating_sub(idle),
            idle,
            waiting: Line::Takers.of(pool.at).len(self),
            max_size: self.limit(pool),
        }
    }

    /// 0 means never.
    pub fn idle_timeout_nanos(&self, pool: Entry) -> u64 {
        self.get(pool.at + TIME)
    }

    pub fn count_acquisition(&self, pool: Entry, result: Acquisition, waited_nanos: u64) {
        let tally = self.get(pool.at + TALLY);
        self.count(tally + ACQUISITIONS + result as u64, 1);
        if result != Acquisition::Saturated {
            let bucket = WAIT_BUCKETS.partition_point(|&bound| bound * 1e9 < waited_nanos as f64);
            self.count(tally + WAITS + bucket as u64, 1);
            self.count(tally + WAITED_NANOS, waited_nanos);
        }
    }

    pub fn count_eviction(&self, pool: Entry, reason: Eviction) {
        self.count(self.get(pool.at + TALLY) + EVICTIONS + reason as u64, 1);
    }

    pub(super) fn pool_openings(&self, pool: Address) -> u64 {
        match self.is_stopping() {
            true => u64::MAX,
            false => self.get(pool + LIMIT) - claims(pool).len(self),
        }
    }

    /// Whether nothing refers to it but its own slots.
    fn is_abandoned(&self, pool: Address) -> bool {
        self.get(pool + REFERENCES) == claims(pool).len(self)
    }
}

impl Transaction<'_> {
    pub fn create_pool(&mut self, max_size: u64, idle_timeout_nanos: u64) -> Result<Hold> {
        let (at, hold) = self.create(Kind::Pool, max_size)?;
        self.set(at + TIME, idle_timeout_nanos);
        self.create_tally(at, TALLY_WORDS)?;
        Ok(hold)
    }

    /// A new slot, in use, if the budget has one. A task that has not waited goes after those that do.
    pub fn reserve_slot(&mut self, pool: Entry, has_waited: bool) -> Result<Option<Hold>> {
        let ahead = match has_waited {
            true => 0,
            false => Line::Takers.of(pool.at).len(self),
        };
        if self.pool_openings(pool.at) > ahead {
            return self.hold(pool, Role::Claim, 0).map(Some);
        }
        self.recall_idle_slots(pool.at, u64::from(!has_waited));
        Ok(None)
    }

    pub fn reuse_slot(&mut self, slot: Hold) {
        self.set_idle(slot.at, false);
        self.rouse(slot.entry.at);
    }

    /// Makes a slot idle. Returns false instead if its resource should be destroyed.
    pub fn rest_slot(&mut self, slot: Hold) -> bool {
        let (pool, line) = (slot.entry.at, Line::Takers.of(slot.entry.at));
        if self.is_stopping() || self.is_abandoned(pool) {
            return false;
        }
        // Those ahead of it have a slot waiting for them.
        let unserved = || line.iter(self).skip(self.pool_openings(pool) as usize);
        let is_here = |&waiter: &Address| self.get(waiter + MEMBER) == self.member.at;
        let (first, here) = (
            unserved().next(),
            unserved().find(|it| is_here(it) && self.get(it + FLAGGED) == 0),
        );
        if let Some(first) = first.filter(|first| !is_here(first))
            && (here.is_none() || monotonic_nanos() > self.get(first + SINCE) + PATIENCE_NANOS)
        {
            return false;
        }
        self.set_idle(slot.at, true);
        here.into_iter().for_each(|waiter| self.flag(waiter));
        true
    }

    /// Does nothing for a claim on anything else.
    pub(super) fn set_idle(&mut self, slot: Address, idle: bool) {
        if (self.get(slot + MARK) != 0) != idle {
            self.set(slot + MARK, idle.into());
            self.put(slot + FLAGGED, 0);
            self.add(self.get(slot + ENTRY) + STATE, if idle { 1 } else { -1 });
        }
    }

    /// Asks for one idle slot back for each waiter that the budget cannot serve, and `more`.
    pub(super) fn recall_idle_slots(&mut self, pool: Address, more: u64) {
        let wanted = Line::Takers.of(pool).len(self).saturating_add(more);
        let missing = wanted.saturating_sub(self.pool_openings(pool));
        if missing > 0 && self.get(pool + STATE) > 0 {
            let idle = (claims(pool).iter(self)).filter(|&slot| self.get(slot + MARK) != 0);
            for slot in idle.take(missing as usize).collect::<Vec<_>>() {
                self.flag(slot);
            }
        }
    }

    pub(super) fn recall_if_abandoned(&mut self, pool: Address) {
        if self.is_abandoned(pool) {
            self.recall_idle_slots(pool, u64::MAX);
        }
    }
}
