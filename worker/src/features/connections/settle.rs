//! Leaves a connection fit for the next request, whatever its holder has left undone.

use php_sapi::connection::{self, Database, Driver, State, Stream};
use php_sapi::extension::{Result, check};
use php_sapi::guard::{self, Ending};
use shm_proto::notice::Level;

use super::clients::{caches, streams};
use super::ledger::{self, Trace};
use super::leftovers;
use super::link::Link;
use super::turn::{holds, vacate};
use crate::features::recycling;
use crate::scheduler::{self, current};
use crate::{channel, config};

/// How a holder has come to let go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Departure {
    Orderly,
    Threw,
    /// By a fatal error, a deadline or a cancellation, which strike at any point of an exchange.
    CutOff,
}

pub(super) fn end_task(departure: Departure) -> Ending {
    let (task, mut worst) = (current(), Ending::Returned);
    let next = || ledger::with(|ledger| ledger.accounts.get(&task)?.links.iter().next().copied());
    while let Some(link) = next() {
        match holds(link) {
            true => worst = worst.max(guard::run(|| settle(link, departure))),
            false => ledger::with(|ledger| ledger.resign(link, task)),
        }
    }
    ledger::with(|ledger| ledger.accounts.remove(&task));
    worst
}

/// Ends every task's claim. A call that is running keeps the connection until it returns.
pub(super) fn release_all(link: Link) {
    if !ledger::is_in_use() {
        return;
    }
    let task = current();
    let must_settle = ledger::with(|ledger| {
        let claim = ledger.claims.get_mut(&link)?;
        let must_settle = claim.holder.is_some() && claim.calls == 0;
        let mut tasks: Vec<_> = claim.members.drain().map(|(task, _)| task).collect();
        if must_settle {
            tasks.extend(claim.holder.replace(task));
        }
        let running = claim.holder.filter(|_| !must_settle);
        for task in tasks.into_iter().filter(|&task| Some(task) != running) {
            ledger.resign(link, task);
        }
        Some(must_settle)
    });
    if must_settle == Some(true) {
        settle(link, Departure::Orderly);
    }
}

/// The running task is the holder, and in no call.
fn settle(link: Link, departure: Departure) {
    let found = ledger::with_claim(link, |claim| {
        claim.calls += 1;
        (claim.trace, claim.autocommitted)
    });
    let (trace, autocommitted) = found.unwrap_or_default();
    let settled = scheduler::with_grace(|| match (link, link.database()) {
        (_, Some(database)) => settle_database(link, database, trace, autocommitted),
        (Link::Stream(stream), _) => {
            settle_stream(stream, trace, departure);
            Ok(())
        }
        _ => caches::settle(link, trace),
    });
    // A fatal error is raised again by the caller's guard.
    let _ = settled.or_else(|stop| check().and_then(|()| stop.catch().map(drop)));
    vacate(link);
}

fn settle_database(
    link: Link,
    database: Database,
    trace: Trace,
    autocommitted: bool,
) -> Result<()> {
    let was_lost = database.state() == State::Lost;
    if database.state() == State::Unread {
        database.drain(trace.cut_short)?;
    }
    let state = database.state();
    if state == State::InTransaction {
        note_rollback(link);
    }
    let is_fit = match state {
        State::Idle => true,
        State::Lost => false,
        State::Unread if trace.cut_short => false,
        State::Unread | State::InTransaction => database.roll_back(autocommitted)?,
    };
    if !is_fit {
        database.sever()?;
        // One that the server has dropped is the application's to replace, as it always is.
        if trace.cut_short || !was_lost {
            note_severed(link);
        }
    }
    Ok(())
}

/// A persistent mysqli link keeps its transaction, and its locks, until it is used again.
pub(super) fn before_closing(link: Link) -> Result<()> {
    match (link, link.database()) {
        (Link::Database(Driver::Mysqli, _), Some(database))
            if database.state() == State::InTransaction =>
        {
            database.roll_back(false).map(drop)
        }
        _ => Ok(()),
    }
}

pub(super) fn note_rollback(link: Link) {
    let message = format!(
        "Rolled back a transaction that was left open on a {}",
        link.noun()
    );
    channel::log(Level::Warn, message);
}

fn settle_stream(stream: Stream, trace: Trace, departure: Departure) {
    if !stream.is_open() {
        return;
    }
    let is_unanswered = trace.open != 0;
    if is_unanswered {
        stream.note_unanswered();
    }
    let is_mid_exchange = || match departure {
        Departure::Orderly => false,
        Departure::Threw => is_unanswered || stream.has_unread(),
        Departure::CutOff => trace.has_written || stream.has_unread(),
    };
    if trace.open == streams::GAVE_UP || !stream.is_one_way() && is_mid_exchange() {
        sever(stream);
    } else if !stream.is_unpaired() {
        let is_owed = is_unanswered || trace.has_written && stream.has_timed_out();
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
    let is_replaced = ledger::with(|ledger| ledger.loans.contains_key(&link))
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
