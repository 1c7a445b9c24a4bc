//! Leaves a connection fit for the next request, whatever its holder has left undone.

use php_sapi::connection::{self, Database, Driver, LinkState, Stream};
use php_sapi::extension::{Result, check};
use php_sapi::guard::{self, Ending};
use shm_proto::notice::Level;

use super::access::{holds, release_holder};
use super::clients::{caches, streams};
use super::leftovers;
use super::link::Link;
use super::table::{self, Activity};
use crate::features::recycling;
use crate::scheduler::{self, current};
use crate::{channel, config};

/// How a holder has come to let go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum HolderExit {
    Orderly,
    Threw,
    /// By a fatal error, a deadline or a cancellation, which strike at any point of an exchange.
    CutOff,
}

pub(super) fn end_fiber(exit: HolderExit) -> Ending {
    let (fiber, mut worst) = (current(), Ending::Returned);
    let next = || table::with(|table| table.accounts.get(&fiber)?.links.iter().next().copied());
    while let Some(link) = next() {
        match holds(link) {
            true => worst = worst.max(guard::run(|| settle(link, exit))),
            false => table::with(|table| table.resign(link, fiber)),
        }
    }
    table::with(|table| table.accounts.remove(&fiber));
    worst
}

/// Ends every fiber's claim. A call that is running keeps the connection until it returns.
pub(super) fn release_all(link: Link) {
    if !table::is_in_use() {
        return;
    }
    let fiber = current();
    let must_settle = table::with(|table| {
        let claim = table.claims.get_mut(&link)?;
        let must_settle = claim.holder.is_some() && claim.calls == 0;
        let mut fibers: Vec<_> = claim.members.drain().map(|(fiber, _)| fiber).collect();
        if must_settle {
            fibers.extend(claim.holder.replace(fiber));
        }
        let running = claim.holder.filter(|_| !must_settle);
        for fiber in fibers.into_iter().filter(|&fiber| Some(fiber) != running) {
            table.resign(link, fiber);
        }
        Some(must_settle)
    });
    if must_settle == Some(true) {
        settle(link, HolderExit::Orderly);
    }
}

/// The running fiber is the holder, and in no call.
fn settle(link: Link, exit: HolderExit) {
    let found = table::with_claim(link, |claim| {
        claim.calls += 1;
        (claim.activity, claim.autocommitted)
    });
    let (activity, autocommitted) = found.unwrap_or_default();
    let settled = scheduler::with_grace(|| match (link, link.database()) {
        (_, Some(database)) => settle_database(link, database, activity, autocommitted),
        (Link::Stream(stream), _) => {
            settle_stream(stream, activity, exit);
            Ok(())
        }
        _ => caches::settle(link, activity),
    });
    // A fatal error is raised again by the caller's guard.
    let _ = settled.or_else(|stop| check().and_then(|()| stop.catch().map(drop)));
    release_holder(link);
}

fn settle_database(
    link: Link,
    database: Database,
    activity: Activity,
    autocommitted: bool,
) -> Result<()> {
    let was_lost = database.state() == LinkState::Lost;
    if database.state() == LinkState::Unread {
        database.drain(activity.cut_short)?;
    }
    let state = database.state();
    if state == LinkState::InTransaction {
        note_rollback(link);
    }
    let is_fit = match state {
        LinkState::Idle => true,
        LinkState::Lost => false,
        LinkState::Unread if activity.cut_short => false,
        LinkState::Unread | LinkState::InTransaction => database.roll_back(autocommitted)?,
    };
    if !is_fit {
        database.sever()?;
        // One that the server has dropped is the application's to replace, as it always is.
        if activity.cut_short || !was_lost {
            note_severed(link);
        }
    }
    Ok(())
}

/// A persistent mysqli link keeps its transaction, and its locks, until it is used again.
pub(super) fn before_closing(link: Link) -> Result<()> {
    match (link, link.database()) {
        (Link::Database(Driver::Mysqli, _), Some(database))
            if database.state() == LinkState::InTransaction =>
        {
            database.roll_back(false).map(drop)
        }
        _ => Ok(()),
    }
}

pub(super) fn note_rollback(link: Link) {
    let noun = link.noun();
    let message = format!("Rolled back a transaction that was left open on a {noun}");
    channel::log(Level::Warn, message);
}

fn settle_stream(stream: Stream, activity: Activity, exit: HolderExit) {
    if !stream.is_open() {
        return;
    }
    let is_unanswered = activity.open != 0;
    if is_unanswered {
        stream.note_unanswered();
    }
    let is_mid_exchange = || match exit {
        HolderExit::Orderly => false,
        HolderExit::Threw => is_unanswered || stream.has_unread(),
        HolderExit::CutOff => activity.has_written || stream.has_unread(),
    };
    if activity.open == streams::GAVE_UP || !stream.is_one_way() && is_mid_exchange() {
        sever(stream);
    } else if !stream.is_unpaired() {
        let is_owed = is_unanswered || activity.has_written && stream.has_timed_out();
        leftovers::note(stream, is_owed);
    }
}

pub(super) fn sever(stream: Stream) {
    stream.sever();
    leftovers::forget(stream);
    note_severed(Link::Stream(stream));
}

/// A new process connects anew, which an application that keeps the connection would never do.
fn note_severed(link: Link) {
    let is_replaced = table::with(|table| table.loans.contains_key(&link))
        || match (link, link.database()) {
            (Link::Database(Driver::Pdo, address), Some(database)) => {
                connection::is_persistent(address) && !database.pdo_outlives_handle()
            }
            // Scripts that keep a socket expect it to be closed now and then.
            (link, _) => matches!(link, Link::Stream(_)),
        };
    let recycles = !is_replaced && config::is_resident() && !config::is_snapshot();
    let outlook = if recycles {
        "; recycling the worker"
    } else {
        ""
    };
    let noun = link.noun();
    let message = format!("Closed a {noun} that was left in the middle of an exchange{outlook}");
    channel::log(Level::Warn, message);
    if recycles {
        recycling::schedule_exit();
    }
}
