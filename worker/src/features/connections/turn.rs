//! A task's turn on a connection, from the start of a call until it lets go.

use std::mem::take;

use php_sapi::connection::{Driver, ObjectId, State};
use php_sapi::extension::{Result, Value, check};

use super::ledger::{self, Claim, Ledger, Memo, Trace};
use super::link::{Link, class_of};
use super::waiting::Tenure;
use crate::scheduler::{self, TaskId, current};

/// The running task holds the connection until this is dropped, at least.
pub(super) struct Turn {
    pub(super) link: Link,
    pub(super) tenure: Tenure,
    pub(super) term: Option<u64>,
    /// Whose turn it was before, if another task's.
    pub(super) previous: Option<TaskId>,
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

pub(super) fn holds(link: Link) -> bool {
    ledger::with_claim(link, |claim| claim.holder) == Some(Some(current()))
}
