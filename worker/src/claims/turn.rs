//! Getting a connection for one call, and waiting for that.

use std::cell::Cell;
use std::mem::take;

use php_sapi::connection::{self, Driver, ObjectId, State};
use php_sapi::extension::{Result, Value, check};

use super::ledger::{self, Caller, Claim, Ledger, Loan, Memo, Trace};
use super::link::{Link, class_of};
use super::refusal::{Cause, Refusal};
use crate::scheduler::{self, Outcome, TaskId, Wait, after, current};
use crate::{coroutine, resident, snapshot};

/// Applies where `default_socket_timeout` sets no limit.
const LONGEST_WAIT: i64 = 60;

/// A task that prunes its closed streams has at least this many claims.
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
pub(super) enum Tenure {
    /// Until the task ends.
    #[default]
    Task,
    /// For the call, and for a transaction that this leaves open.
    Guest,
    Call,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Want {
    pub(super) tenure: Tenure,
    /// See [`Caller::reads`].
    pub(super) reads: bool,
    /// The claim of another request does not stop it, only a running call.
    pub(super) intrudes: bool,
    /// In seconds. It can only lower the bound.
    pub(super) timeout: Option<f64>,
}

impl Want {
    pub(super) const CALL: Self = Self {
        tenure: Tenure::Call,
        reads: false,
        intrudes: false,
        timeout: None,
    };
}

/// What the running task's claims are shared with. A script's coroutines are all of one request.
pub(super) fn request() -> TaskId {
    match scheduler::scope() {
        TaskId::OUTER if resident::is_enabled() => coroutine::tree(),
        scope => scope,
    }
}

/// The running task holds the connection until this is dropped, at least.
pub(super) struct Turn {
    pub(super) link: Link,
    tenure: Tenure,
    term: Option<u64>,
    /// Whose turn it was before, if another task's.
    previous: Option<TaskId>,
}

/// `find` is asked again after every wait. `None` if it finds nothing that needs a claim.
pub(super) fn take_turn(
    find: impl Fn() -> Option<Link>,
    mut want: Want,
) -> std::result::Result<Option<Turn>, Refusal> {
    let caller = Caller {
        task: current(),
        request: request(),
        reads: want.reads,
    };
    // A bootstrap never ends.
    if caller.task == TaskId::OUTER && resident::is_enabled() && want.tenure == Tenure::Task {
        want.tenure = Tenure::Guest;
    }
    let awaited = Cell::new(None);
    let mut answer = None;
    let mut attempt = || {
        let link = find();
        answer = ledger::with(|ledger| {
            if awaited.replace(link).is_some_and(|old| Some(old) != link) {
                ledger.stop_waiting(caller.task);
            }
            link.map_or(Some(Ok(None)), |link| ledger.attempt(link, caller, want))
        });
        answer.is_some()
    };
    let mut cause = Cause::Interrupted;
    if !attempt() {
        let bound = bound().min(want.timeout.unwrap_or(f64::MAX));
        let wait = Wait {
            until: Some(after(bound)),
            admits: true,
            ..Wait::default()
        };
        if scheduler::wait_until(wait, attempt) == Outcome::TimedOut {
            cause = Cause::Waited(bound);
        }
    }
    answer.unwrap_or(Err(cause)).map_err(|cause| {
        ledger::with(|ledger| ledger.stop_waiting(caller.task));
        let link = awaited.get().expect("only a link is refused");
        Refusal { link, cause }
    })
}

type Answer = std::result::Result<Option<Turn>, Cause>;

impl Ledger {
    /// `None` if the caller must wait. It is then in the queue.
    fn attempt(&mut self, link: Link, caller: Caller, want: Want) -> Option<Answer> {
        if self.loans.get(&link) == Some(&Loan::Returned) {
            return Some(Err(Cause::Returned));
        }
        if !self.claims.contains_key(&link) {
            self.open(link, caller, want.tenure);
        }
        let claim = self.claims.get_mut(&link)?;
        if claim.admits(link, &caller) {
            return Some(Ok(Some(self.enter(link, caller, want.tenure))));
        }
        let can_park = scheduler::can_park();
        if (want.intrudes || !can_park) && !claim.is_engaged(link, false) {
            let tenure = match want.tenure {
                Tenure::Task => Tenure::Guest,
                tenure => tenure,
            };
            return Some(Ok(Some(self.enter(link, caller, tenure))));
        }
        if !can_park {
            return Some(Err(Cause::CannotPark));
        }
        let account = self.accounts.entry(caller.task).or_default();
        if account.awaits.replace((link, caller)).is_none() {
            claim.waiters.push_back(caller);
        }
        self.is_in_cycle(caller.task).then_some(Err(Cause::Cycle))
    }

    fn open(&mut self, link: Link, caller: Caller, tenure: Tenure) {
        let mut claim = Claim::default();
        // A script claims nothing until it has a coroutine, so what is open now is the script's.
        let is_open = || matches!(link.state(), State::InTransaction | State::Unread);
        let script = caller.request;
        let is_script = script == TaskId::OUTER || snapshot::is_enabled();
        if is_script && tenure == Tenure::Task && is_open() {
            (claim.request, claim.holder) = (Some(script), Some(script));
            claim.members.entry(script).or_default();
            self.accounts.entry(script).or_default().links.insert(link);
        }
        self.claims.insert(link, claim);
    }

    fn enter(&mut self, link: Link, caller: Caller, tenure: Tenure) -> Turn {
        let claim = self.claims.get_mut(&link).expect("it has been opened");
        let account = self.accounts.entry(caller.task).or_default();
        account.refusal.take_if(|(refused, _)| *refused == link);
        if account.awaits.take().is_some() {
            claim.waiters.retain(|waiter| waiter.task != caller.task);
        }
        if claim.request.is_none() && claim.holder.is_none() {
            claim.autocommitted = link.database().is_some_and(|link| link.autocommits());
        }
        let previous = claim.holder.replace(caller.task);
        claim.calls += 1;
        (claim.term).get_or_insert_with(|| NEXT_TERM.replace(NEXT_TERM.get() + 1));
        let term = claim.term;
        let may_join = claim.request.is_none_or(|own| own == caller.request);
        let mut grown = false;
        if tenure == Tenure::Task && may_join {
            claim.request = Some(caller.request);
            claim.members.entry(caller.task).or_default();
        }
        if tenure != Tenure::Call {
            grown = account.links.insert(link);
        }
        if grown && account.links.len() >= PRUNE_FROM && account.links.len().is_power_of_two() {
            let is_closed = |link: &Link| matches!(link, Link::Stream(stream) if !stream.is_open());
            for link in Vec::from_iter(account.links.iter().copied().filter(is_closed)) {
                drop(self.forget(link));
            }
        }
        Turn {
            link,
            tenure,
            term,
            previous: previous.filter(|&task| task != caller.task),
        }
    }
}

impl Turn {
    /// Runs a call of the client. `object` is what the script has called it on.
    pub(super) fn run(
        &self,
        object: Option<&Value>,
        call: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let handle = object.filter(|object| class_of(object).is_some_and(|class| !class.is_part));
        let handle = handle.and_then(ObjectId::of);
        let prepare_and_call = || {
            self.prepare(handle)?;
            call()
        };
        // Hanging up in the middle of a reply costs everybody the connection.
        let result = match self.link {
            Link::Database(..) => scheduler::with_grace(prepare_and_call),
            _ => prepare_and_call(),
        };
        if check().is_err() || scheduler::is_ending() && self.looks_failed() {
            self.note(|trace| trace.cut_short = true);
        }
        result
    }

    fn looks_failed(&self) -> bool {
        let state = || ledger::with_claim(self.link, |_| self.link.state());
        match self.link {
            Link::Database(..) => matches!(state(), Some(State::Unread | State::Lost)),
            _ => false,
        }
    }

    /// Puts away what the last holder has left on the connection, and brings back our own.
    fn prepare(&self, handle: Option<ObjectId>) -> Result<()> {
        if let Some(previous) = self.previous {
            self.keep_memo(previous)?;
            drop_put_off(self.link);
            check()?;
        }
        ledger::with_claim(self.link, |claim| {
            claim.trace.handle = handle.or(claim.trace.handle);
            let member = claim.members.get_mut(&current())?;
            let is_new = |handle: &ObjectId| !member.handles.contains(handle);
            member.handles.extend(handle.filter(is_new));
            if let Memo::Mysql(outcome) =
                member.memo.take_if(|memo| matches!(memo, Memo::Mysql(_)))?
            {
                self.link.database()?.restore_mysql_outcome(&outcome);
            }
            Some(())
        });
        Ok(())
    }

    fn keep_memo(&self, owner: TaskId) -> Result<()> {
        let take_mark = |claim: &mut Claim| take(&mut claim.trace.may_have_inserted);
        let inserted = ledger::with_claim(self.link, take_mark) == Some(true);
        let memo = match (self.link, self.link.database()) {
            (Link::Database(Driver::Mysqli, _), Some(link)) => Memo::Mysql(link.mysql_outcome()),
            (Link::Database(Driver::Pdo, _), Some(link)) if inserted => {
                Memo::InsertId(link.pdo_insert_id()?)
            }
            _ => return Ok(()),
        };
        ledger::with_claim(self.link, |claim| {
            (claim.members.get_mut(&owner)).map(|member| member.memo = Some(memo))
        });
        Ok(())
    }

    pub(super) fn note(&self, change: impl FnOnce(&mut Trace)) {
        ledger::with_claim(self.link, |claim| {
            (claim.term == self.term).then(|| change(&mut claim.trace))
        });
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let (link, task) = (self.link, current());
        let leaves = ledger::with(|ledger| {
            let claim = (ledger.claims.get_mut(&link)).filter(|claim| claim.term == self.term)?;
            claim.calls -= 1;
            let is_open = || self.tenure != Tenure::Call && claim.is_engaged(link, false);
            let owes = || {
                ledger
                    .accounts
                    .get(&task)
                    .is_some_and(|own| own.links.contains(&link))
            };
            let stays = claim.calls > 0
                || claim.members.contains_key(&task)
                || is_open()
                || self.tenure == Tenure::Call && owes();
            if stays {
                ledger.pass_on(link);
            }
            Some(!stays)
        });
        if leaves == Some(true) {
            vacate(link);
        }
    }
}

pub(super) fn forget(link: Link) {
    drop(ledger::with(|ledger| ledger.forget(link)));
}

/// Each of them may talk to the server, and park.
fn drop_put_off(link: Link) {
    while let Some(object) = ledger::with_claim(link, |claim| claim.put_off.pop()).flatten() {
        drop(object);
    }
}

/// Ends the turn of the running task, which is the holder, and its claim.
pub(super) fn vacate(link: Link) {
    ledger::with_claim(link, |claim| claim.calls += 1);
    drop_put_off(link);
    ledger::with(|ledger| {
        if let Some(claim) = ledger.claims.get_mut(&link) {
            (claim.holder, claim.calls, claim.trace) = (None, 0, Trace::default());
            claim.term = None;
        }
        ledger.resign(link, current());
    });
}

impl Ledger {
    /// For a task that is not the holder.
    pub(super) fn resign(&mut self, link: Link, task: TaskId) {
        (self.claims.get_mut(&link)).map(|claim| claim.members.remove(&task));
        if let Some(account) = self.accounts.get_mut(&task) {
            account.links.remove(&link);
            if account.links.is_empty() && account.refusal.is_none() && account.awaits.is_none() {
                self.accounts.remove(&task);
            }
        }
        self.pass_on(link);
    }
}

/// Whether the running task would have to wait for this connection.
pub(super) fn is_denied(link: Link) -> bool {
    let caller = Caller {
        task: current(),
        request: request(),
        reads: false,
    };
    ledger::with_claim(link, |claim| !claim.admits(link, &caller)) == Some(true)
}

pub(super) fn holds(link: Link) -> bool {
    ledger::with_claim(link, |claim| claim.holder) == Some(Some(current()))
}
