//! A fiber's turn on a connection, from the start of a call until it lets go.

use std::mem::take;

use php_sapi::connection::{Driver, LinkState, ObjectId};
use php_sapi::extension::{Result, Value, check};

use super::link::{Link, class_of};
use super::table::{self, Activity, Claim, ClaimTable, LastResult};
use super::waiting::ClaimLength;
use crate::scheduler::{self, FiberId, current};

/// The running fiber holds the connection until this is dropped, at least.
pub(super) struct Access {
    pub(super) link: Link,
    pub(super) length: ClaimLength,
    pub(super) term: Option<u64>,
    /// Whose turn it was before, if another fiber's.
    pub(super) previous: Option<FiberId>,
}

impl Access {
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
            self.note(|activity| activity.cut_short = true);
        }
        result
    }

    fn looks_failed(&self) -> bool {
        let state = || table::with_claim(self.link, |_| self.link.state());
        match self.link {
            Link::Database(..) => matches!(state(), Some(LinkState::Unread | LinkState::Lost)),
            _ => false,
        }
    }

    /// Puts away what the last holder has left on the connection, and brings back our own.
    fn prepare(&self, handle: Option<ObjectId>) -> Result<()> {
        if let Some(previous) = self.previous {
            self.save_last_result(previous)?;
            drop_put_off(self.link);
            check()?;
        }
        table::with_claim(self.link, |claim| {
            claim.activity.handle = handle.or(claim.activity.handle);
            let member = claim.members.get_mut(&current())?;
            let is_new = |handle: &ObjectId| !member.handles.contains(handle);
            member.handles.extend(handle.filter(is_new));
            let is_mysql = |result: &mut LastResult| matches!(result, LastResult::Mysql(_));
            if let LastResult::Mysql(outcome) = member.last_result.take_if(is_mysql)? {
                self.link.database()?.restore_mysql_outcome(&outcome);
            }
            Some(())
        });
        Ok(())
    }

    fn save_last_result(&self, owner: FiberId) -> Result<()> {
        let take_mark = |claim: &mut Claim| take(&mut claim.activity.may_have_inserted);
        let inserted = table::with_claim(self.link, take_mark) == Some(true);
        let last_result = match (self.link, self.link.database()) {
            (Link::Database(Driver::Mysqli, _), Some(link)) => {
                LastResult::Mysql(link.mysql_outcome())
            }
            (Link::Database(Driver::Pdo, _), Some(link)) if inserted => {
                LastResult::InsertId(link.pdo_insert_id()?)
            }
            _ => return Ok(()),
        };
        table::with_claim(self.link, |claim| {
            (claim.members.get_mut(&owner)).map(|member| member.last_result = Some(last_result))
        });
        Ok(())
    }

    pub(super) fn note(&self, change: impl FnOnce(&mut Activity)) {
        table::with_claim(self.link, |claim| {
            (claim.term == self.term).then(|| change(&mut claim.activity))
        });
    }
}

impl Drop for Access {
    fn drop(&mut self) {
        let (link, fiber) = (self.link, current());
        let leaves = table::with(|table| {
            let claim = (table.claims.get_mut(&link)).filter(|claim| claim.term == self.term)?;
            claim.calls -= 1;
            let is_open = || self.length != ClaimLength::Call && claim.is_engaged(link, false);
            let account = || table.accounts.get(&fiber);
            let owes = || account().is_some_and(|own| own.links.contains(&link));
            let stays = claim.calls > 0
                || claim.members.contains_key(&fiber)
                || is_open()
                || self.length == ClaimLength::Call && owes();
            if stays {
                table.pass_on(link);
            }
            Some(!stays)
        });
        if leaves == Some(true) {
            release_holder(link);
        }
    }
}

pub(super) fn forget(link: Link) {
    drop(table::with(|table| table.forget(link)));
}

/// Each of them may talk to the server, and park.
fn drop_put_off(link: Link) {
    while let Some(object) = table::with_claim(link, |claim| claim.put_off.pop()).flatten() {
        drop(object);
    }
}

/// Ends the turn of the running fiber, which is the holder, and its claim.
pub(super) fn release_holder(link: Link) {
    table::with_claim(link, |claim| claim.calls += 1);
    drop_put_off(link);
    table::with(|table| {
        if let Some(claim) = table.claims.get_mut(&link) {
            (claim.holder, claim.calls, claim.activity) = (None, 0, Activity::default());
            claim.term = None;
        }
        table.resign(link, current());
    });
}

impl ClaimTable {
    /// For a fiber that is not the holder.
    pub(super) fn resign(&mut self, link: Link, fiber: FiberId) {
        (self.claims.get_mut(&link)).map(|claim| claim.members.remove(&fiber));
        if let Some(account) = self.accounts.get_mut(&fiber) {
            account.links.remove(&link);
            if account.links.is_empty() && account.refusal.is_none() && account.awaits.is_none() {
                self.accounts.remove(&fiber);
            }
        }
        self.pass_on(link);
    }
}

pub(super) fn holds(link: Link) -> bool {
    table::with_claim(link, |claim| claim.holder) == Some(Some(current()))
}
