//! Getting a turn on a connection, and waiting for that.

use std::cell::Cell;

use php_sapi::connection::{self, LinkState};

use super::access::Access;
use super::link::Link;
use super::refusal::{Cause, Refusal};
use super::table::{self, Caller, Claim, ClaimTable, PoolStatus};
use crate::config;
use crate::scheduler::{self, FiberId, Outcome, Wait, after, current};

/// Applies where `default_socket_timeout` sets no limit.
const LONGEST_WAIT: i64 = 60;

/// A fiber that prunes its closed streams has at least this many claims.
const PRUNE_FROM: usize = 64;

thread_local! {
    static SOCKET_TIMEOUT: Cell<i64> = const { Cell::new(LONGEST_WAIT) };
    static NEXT_TERM: Cell<u64> = const { Cell::new(0) };
}

pub(super) fn note_bound() {
    let timeout = connection::setting(c"default_socket_timeout", true);
    SOCKET_TIMEOUT.set(if timeout > 0 { timeout } else { LONGEST_WAIT });
}

/// How many seconds a call waits for a claim.
fn bound() -> f64 {
    match connection::setting(c"max_execution_time", false) {
        limit if limit > 0 => limit.min(SOCKET_TIMEOUT.get()) as f64,
        _ => SOCKET_TIMEOUT.get() as f64,
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(super) enum ClaimLength {
    /// Until the fiber ends.
    #[default]
    Fiber,
    /// For the call, and for a transaction that this leaves open.
    Guest,
    Call,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Want {
    pub(super) length: ClaimLength,
    /// See [`Caller::reads`].
    pub(super) reads: bool,
    /// The claim of another request does not stop it, only a running call.
    pub(super) intrudes: bool,
    /// In seconds. It can only lower the bound.
    pub(super) timeout: Option<f64>,
}

impl Want {
    pub(super) const CALL: Self = Self {
        length: ClaimLength::Call,
        reads: false,
        intrudes: false,
        timeout: None,
    };
}

/// What the running fiber's claims are shared with. A script's coroutines are all of one request.
pub(super) fn request() -> FiberId {
    match scheduler::scope() {
        FiberId::OUTER if config::is_resident() => scheduler::root(),
        scope => scope,
    }
}

fn caller(reads: bool) -> Caller {
    Caller {
        fiber: current(),
        request: request(),
        reads,
    }
}

/// `find` is asked again after every wait. `None` if it finds nothing that needs a claim.
pub(super) fn acquire(
    find: impl Fn() -> Option<Link>,
    mut want: Want,
) -> Result<Option<Access>, Refusal> {
    let caller = caller(want.reads);
    // A bootstrap never ends.
    if caller.fiber == FiberId::OUTER && config::is_resident() && want.length == ClaimLength::Fiber
    {
        want.length = ClaimLength::Guest;
    }
    let awaited = Cell::new(None);
    let mut answer = None;
    let mut attempt = || {
        let link = find();
        answer = table::with(|table| {
            if awaited.replace(link).is_some_and(|old| Some(old) != link) {
                table.stop_waiting(caller.fiber);
            }
            link.map_or(Some(Ok(None)), |link| table.attempt(link, caller, want))
        });
        answer.is_some()
    };
    let mut cause = Cause::Interrupted;
    if !attempt() {
        let bound = bound().min(want.timeout.unwrap_or(f64::MAX));
        let wait = Wait::admitting(Some(after(bound)));
        if scheduler::wait_until(wait, attempt) == Outcome::TimedOut {
            cause = Cause::Waited(bound);
        }
    }
    answer.unwrap_or(Err(cause)).map_err(|cause| {
        table::with(|table| table.stop_waiting(caller.fiber));
        let link = awaited.get().expect("only a link is refused");
        Refusal { link, cause }
    })
}

type Answer = Result<Option<Access>, Cause>;

impl ClaimTable {
    /// `None` if the caller must wait. It is then in the queue.
    fn attempt(&mut self, link: Link, caller: Caller, want: Want) -> Option<Answer> {
        if self.loans.get(&link) == Some(&PoolStatus::Returned) {
            return Some(Err(Cause::Returned));
        }
        if !self.claims.contains_key(&link) {
            self.open(link, caller, want.length);
        }
        let claim = self.claims.get_mut(&link)?;
        if claim.admits(link, &caller) {
            return Some(Ok(Some(self.enter(link, caller, want.length))));
        }
        let can_park = scheduler::can_park();
        if (want.intrudes || !can_park) && !claim.is_engaged(link, false) {
            let length = match want.length {
                ClaimLength::Fiber => ClaimLength::Guest,
                length => length,
            };
            return Some(Ok(Some(self.enter(link, caller, length))));
        }
        if !can_park {
            return Some(Err(Cause::CannotPark));
        }
        let account = self.accounts.entry(caller.fiber).or_default();
        if account.awaits.replace((link, caller)).is_none() {
            claim.waiters.push_back(caller);
        }
        self.is_in_cycle(caller.fiber).then_some(Err(Cause::Cycle))
    }

    fn open(&mut self, link: Link, caller: Caller, length: ClaimLength) {
        let mut claim = Claim::default();
        // A script claims nothing until it has a coroutine, so what is open now is the script's.
        let is_open = || matches!(link.state(), LinkState::InTransaction | LinkState::Unread);
        let script = caller.request;
        let is_script = script == FiberId::OUTER || config::is_snapshot();
        if is_script && length == ClaimLength::Fiber && is_open() {
            (claim.request, claim.holder) = (Some(script), Some(script));
            claim.members.entry(script).or_default();
            self.accounts.entry(script).or_default().links.insert(link);
        }
        self.claims.insert(link, claim);
    }

    fn enter(&mut self, link: Link, caller: Caller, length: ClaimLength) -> Access {
        let claim = self.claims.get_mut(&link).expect("it has been opened");
        let account = self.accounts.entry(caller.fiber).or_default();
        account.refusal.take_if(|(refused, _)| *refused == link);
        if account.awaits.take().is_some() {
            claim.waiters.retain(|waiter| waiter.fiber != caller.fiber);
        }
        if claim.request.is_none() && claim.holder.is_none() {
            claim.autocommitted = link.database().is_some_and(|link| link.autocommits());
        }
        let previous = claim.holder.replace(caller.fiber);
        claim.calls += 1;
        (claim.term).get_or_insert_with(|| NEXT_TERM.replace(NEXT_TERM.get() + 1));
        let term = claim.term;
        let may_join = claim.request.is_none_or(|own| own == caller.request);
        if length == ClaimLength::Fiber && may_join {
            claim.request = Some(caller.request);
            claim.members.entry(caller.fiber).or_default();
        }
        let grown = length != ClaimLength::Call && account.links.insert(link);
        if grown && account.links.len() >= PRUNE_FROM && account.links.len().is_power_of_two() {
            let is_closed = |link: &Link| matches!(link, Link::Stream(stream) if !stream.is_open());
            for link in Vec::from_iter(account.links.iter().copied().filter(is_closed)) {
                drop(self.forget(link));
            }
        }
        Access {
            link,
            length,
            term,
            previous: previous.filter(|&fiber| fiber != caller.fiber),
        }
    }
}

/// Whether the running fiber would have to wait for this connection.
pub(super) fn is_denied(link: Link) -> bool {
    let caller = caller(false);
    table::with_claim(link, |claim| !claim.admits(link, &caller)) == Some(true)
}
