//! Who has claimed what, and who waits. Nothing here runs PHP code or parks.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use php_sapi::connection::{LinkState, MysqlOutcome, ObjectId};
use php_sapi::extension::Value;
use rustc_hash::{FxHashMap, FxHashSet};

use super::link::Link;
use crate::scheduler::{self, FiberId};

/// What a fiber's last statement has left on the connection, kept while it is another's turn.
pub(super) enum LastResult {
    InsertId(Option<Vec<u8>>),
    Mysql(MysqlOutcome),
}

#[derive(Default)]
pub(super) struct Member {
    /// The objects through which it has used the connection.
    pub(super) handles: Vec<ObjectId>,
    pub(super) last_result: Option<LastResult>,
}

#[derive(Clone, Copy)]
pub(super) struct Caller {
    pub(super) fiber: FiberId,
    pub(super) request: FiberId,
    /// It comes for a reply, whichever fiber of its request has asked for that.
    pub(super) reads: bool,
}

/// What the holder's calls have done, where the client does not tell.
#[derive(Default, Clone, Copy)]
pub(super) struct Activity {
    /// Not 0 while an exchange of several calls is open. Its meaning is up to the client.
    pub(super) open: u8,
    /// A call has ended before its reply was complete.
    pub(super) cut_short: bool,
    /// Only for a socket.
    pub(super) has_written: bool,
    pub(super) may_have_inserted: bool,
    pub(super) handle: Option<ObjectId>,
}

#[derive(Default)]
pub(super) struct Claim {
    /// The request that the members belong to.
    pub(super) request: Option<FiberId>,
    pub(super) members: FxHashMap<FiberId, Member>,
    /// It need not be a member: a guest holds the connection for one call or one transaction.
    pub(super) holder: Option<FiberId>,
    /// How many calls of the holder's are running.
    pub(super) calls: u32,
    /// Changes whenever the holder lets go. A call in a script's own suspended fiber can outlast
    /// that, and then no longer counts.
    pub(super) term: Option<u64>,
    pub(super) waiters: VecDeque<Caller>,
    pub(super) activity: Activity,
    /// Whether the connection was in autocommit mode when it was claimed.
    pub(super) autocommitted: bool,
    /// Objects that others have dropped, and whose freeing talks to the server.
    pub(super) put_off: Vec<Value>,
}

impl Claim {
    /// Whether the holder is in a call, a transaction or an exchange of several calls.
    pub(super) fn is_engaged(&self, link: Link, reads: bool) -> bool {
        self.calls > 0
            || self.holder.is_some()
                && (self.activity.open != 0 && !reads
                    || self.activity.cut_short
                    || matches!(link.state(), LinkState::InTransaction | LinkState::Unread))
    }

    pub(super) fn admits(&self, link: Link, caller: &Caller) -> bool {
        let is_first = || (self.waiters.front()).is_none_or(|first| first.fiber == caller.fiber);
        self.holder == Some(caller.fiber)
            || match self.request {
                Some(request) => request == caller.request && !self.is_engaged(link, caller.reads),
                None => self.holder.is_none() && is_first(),
            }
    }
}

/// What the table knows about one fiber.
#[derive(Default)]
pub(super) struct FiberClaims {
    /// Those that it is a member or the lasting holder of.
    pub(super) links: FxHashSet<Link>,
    pub(super) awaits: Option<(Link, Caller)>,
    /// Why its last call failed. The client's own error state is the holder's.
    pub(super) refusal: Option<(Link, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PoolStatus {
    Lent,
    Returned,
}

#[derive(Default)]
pub(super) struct ClaimTable {
    pub(super) claims: FxHashMap<Link, Claim>,
    pub(super) accounts: FxHashMap<FiberId, FiberClaims>,
    /// The connections of pools.
    pub(super) loans: FxHashMap<Link, PoolStatus>,
}

thread_local! {
    static TABLE: RefCell<ClaimTable> = RefCell::default();
    static IN_USE: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn is_in_use() -> bool {
    IN_USE.get()
}

pub(super) fn with<T>(action: impl FnOnce(&mut ClaimTable) -> T) -> T {
    TABLE.with_borrow_mut(|table| {
        let result = action(table);
        let is_blank =
            table.claims.is_empty() && table.accounts.is_empty() && table.loans.is_empty();
        IN_USE.set(!is_blank);
        result
    })
}

/// `None` if there is no claim.
pub(super) fn with_claim<T>(link: Link, action: impl FnOnce(&mut Claim) -> T) -> Option<T> {
    TABLE.with_borrow_mut(|table| table.claims.get_mut(&link).map(action))
}

pub(super) fn clear() {
    if is_in_use() {
        // Their values have gone with the heap.
        let claims = with(std::mem::take).claims.into_values();
        claims
            .flat_map(|claim| claim.put_off)
            .for_each(std::mem::forget);
    }
}

impl ClaimTable {
    /// Call it whenever a claim has become less strict.
    pub(super) fn pass_on(&mut self, link: Link) {
        let Some(claim) = self.claims.get_mut(&link) else {
            return;
        };
        if claim.members.is_empty() {
            claim.request = None;
        }
        if claim.request.is_none() && claim.holder.is_none() && claim.waiters.is_empty() {
            debug_assert!(claim.put_off.is_empty(), "its last holder has emptied it");
            self.claims.remove(&link);
        } else if claim.calls == 0
            && let Some(next) = (claim.waiters.iter()).find(|waiter| claim.admits(link, waiter))
        {
            scheduler::wake(next.fiber);
        }
    }

    pub(super) fn stop_waiting(&mut self, fiber: FiberId) {
        let awaited = (self.accounts.get_mut(&fiber)).and_then(|account| account.awaits.take());
        if let Some((link, _)) = awaited
            && let Some(claim) = self.claims.get_mut(&link)
        {
            claim.waiters.retain(|waiter| waiter.fiber != fiber);
            self.pass_on(link);
        }
    }

    /// Whether this fiber waits, through any chain of claims, for itself.
    pub(super) fn is_in_cycle(&self, fiber: FiberId) -> bool {
        let (mut seen, mut next) = (FxHashSet::default(), vec![fiber]);
        while let Some(waiter) = next.pop() {
            let Some((link, caller)) = self.accounts.get(&waiter).and_then(|own| own.awaits) else {
                continue;
            };
            let Some(claim) = (self.claims.get(&link)).filter(|claim| !claim.admits(link, &caller))
            else {
                continue;
            };
            let is_foreign = claim.request != Some(caller.request);
            let members = claim.members.keys().copied().filter(|_| is_foreign);
            for blocker in members.chain(claim.holder) {
                if blocker == fiber {
                    return true;
                }
                next.extend(seen.insert(blocker).then_some(blocker));
            }
        }
        false
    }

    /// The connection is gone. Returns values for the caller to drop.
    #[must_use]
    pub(super) fn forget(&mut self, link: Link) -> Vec<Value> {
        self.loans.remove(&link);
        let Some(claim) = self.claims.remove(&link) else {
            return Vec::new();
        };
        for fiber in claim.members.keys().chain(&claim.holder) {
            (self.accounts.get_mut(fiber)).map(|account| account.links.remove(&link));
        }
        for waiter in claim.waiters {
            (self.accounts.get_mut(&waiter.fiber)).map(|account| account.awaits.take());
            scheduler::wake(waiter.fiber);
        }
        claim.put_off
    }
}
