//! Who has which connection, so that a wrong `put()` is refused and a missing one is made up for.

use std::cell::RefCell;
use std::collections::BTreeMap;

use php_sapi::extension::{LOGIC_EXCEPTION, Result, Value, call_site};
use php_sapi::guard::{self, Ending};
use shm_proto::notice::{Level, log_text};

use super::{Pool, Pooled, drivers};

use crate::scheduler::{self, FiberId, current};
use crate::{channel, config};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LoanState {
    Lent,
    /// To a transaction, which alone returns it.
    Pinned,
    /// Reported broken by `put(null)`. That does not say which of a borrower's loans it means, so
    /// this one stays listed until the others are back.
    WrittenOff,
    /// The script was ended while the pool itself was using it.
    Abandoned,
}

struct Loan {
    pool: Value,
    pooled: Pooled,
    state: LoanState,
    borrower: FiberId,
    scope: FiberId,
    site: (Value, u32),
}

impl Loan {
    /// Whether it shows in `lent_num`.
    fn counts(&self) -> bool {
        self.pooled.place.is_some() && self.state != LoanState::Abandoned
    }

    fn is_of(&self, pool: Pool, borrower: FiberId, state: LoanState) -> bool {
        self.borrower == borrower && self.state == state && self.pool.is_same(pool.object)
    }
}

type Key = (FiberId, u64);

thread_local! {
    static LOANS: RefCell<BTreeMap<Key, Loan>> = const { RefCell::new(BTreeMap::new()) };
}

/// The running tree. A classic request has many trees, and holds their loans itself.
fn holder() -> FiberId {
    match !config::is_resident() && scheduler::scope() == FiberId::OUTER && channel::is_in_request()
    {
        true => FiberId::OUTER,
        false => scheduler::root(),
    }
}

fn keys_of(holder: FiberId) -> std::ops::RangeInclusive<Key> {
    (holder, 0)..=(holder, u64::MAX)
}

fn insert(holder: FiberId, loan: Loan) {
    let lent = &Pool::of(&loan.pool).state.lent;
    lent.set(lent.get() + usize::from(loan.counts()));
    LOANS.with_borrow_mut(|loans| {
        let last = loans.range(keys_of(holder)).next_back();
        loans.insert((holder, last.map_or(0, |(key, _)| key.1 + 1)), loan);
    });
}

/// Takes out the holder's latest loan that is `wanted`.
fn take(holder: FiberId, wanted: impl Fn(&Loan) -> bool) -> Option<Loan> {
    let loan = LOANS.with_borrow_mut(|loans| {
        let (&key, _) = (loans.range(keys_of(holder))).rfind(|(_, loan)| wanted(loan))?;
        loans.remove(&key)
    })?;
    let lent = &Pool::of(&loan.pool).state.lent;
    lent.set(lent.get() - usize::from(loan.counts()));
    Some(loan)
}

/// The holder, borrower and state of a loan that is `wanted`. It is mostly one of this tree's.
fn find(wanted: impl Fn(&Loan) -> bool) -> Option<(FiberId, FiberId, LoanState)> {
    let own = keys_of(holder());
    LOANS.with_borrow(|loans| {
        let (key, loan) = (loans.range(own).rev().chain(loans)).find(|(_, loan)| wanted(loan))?;
        Some((key.0, loan.borrower, loan.state))
    })
}

pub(super) fn record(pool: Pool, pooled: Pooled, state: LoanState) {
    let loan = Loan {
        pool: pool.object.clone(),
        pooled,
        state,
        borrower: current(),
        scope: scheduler::scope(),
        site: call_site(),
    };
    insert(holder(), loan);
}

pub(super) fn lend(pool: Pool, pooled: Pooled, state: LoanState) -> Value {
    let connection = pooled.connection.clone();
    record(pool, pooled, state);
    connection
}

/// The running coroutine's pinned connection, whose loan goes on.
pub(super) fn pinned(pool: Pool) -> Option<Value> {
    let own = keys_of(holder());
    LOANS.with_borrow(|loans| {
        let mut own = loans.range(own).map(|(_, loan)| loan);
        let loan = own.rfind(|loan| loan.is_of(pool, current(), LoanState::Pinned))?;
        Some(loan.pooled.connection.clone())
    })
}

/// Ends the loan of the running coroutine's pinned connection.
pub(super) fn unpin(pool: Pool) -> Option<Pooled> {
    let is_pinned = |loan: &Loan| loan.is_of(pool, current(), LoanState::Pinned);
    take(holder(), is_pinned).map(|loan| loan.pooled)
}

fn refuse() -> Result<()> {
    Err(LOGIC_EXCEPTION.throw(
        "The connection is not on loan from this pool to this request, or has been put back already",
    ))
}

pub(super) fn put(pool: Pool, connection: &Value) -> Result<()> {
    let (id, scope) = (current(), scheduler::scope());
    let is_it = |loan: &Loan| {
        loan.pool.is_same(pool.object)
            && loan.pooled.connection.is_same(connection)
            && loan.state != LoanState::Abandoned
    };
    // A coroutine may return what another of its request has borrowed.
    let handed_over = |loan: &Loan| {
        [scope, FiberId::OUTER].contains(&loan.scope) && loan.pooled.returned_by != Some(id)
    };
    let found = find(|loan| is_it(loan) && (loan.borrower == id || handed_over(loan)));
    let Some((holder, borrower, state)) = found else {
        return refuse();
    };
    let place = match state {
        LoanState::Pinned => return Ok(()),
        // So it was another one that broke.
        LoanState::WrittenOff => match mark_broken(pool, holder, borrower) {
            None => return refuse(),
            place => place,
        },
        _ => None,
    };
    let is_found = |loan: &Loan| is_it(loan) && loan.is_of(pool, borrower, state);
    let mut pooled = take(holder, is_found).expect("it has been found").pooled;
    pooled.place = place.unwrap_or(pooled.place);
    pool.receive(pooled)?;
    close_written_off(pool, holder, borrower)
}

/// Writes off the borrower's latest loan, and returns its place.
fn mark_broken(pool: Pool, holder: FiberId, borrower: FiberId) -> Option<Option<super::Place>> {
    let mut loan = take(holder, |loan| loan.is_of(pool, borrower, LoanState::Lent))?;
    let place = loan.pooled.place.take();
    loan.state = LoanState::WrittenOff;
    insert(holder, loan);
    Some(place)
}

/// `put(null)`, for a loan of this coroutine or else of its tree.
pub(super) fn write_off(pool: Pool) -> Result<()> {
    let holder = holder();
    let borrower = LOANS.with_borrow(|loans| {
        (loans.range(keys_of(holder)).map(|(_, loan)| loan))
            .filter(|loan| loan.is_of(pool, loan.borrower, LoanState::Lent))
            .map(|loan| loan.borrower)
            .max_by_key(|&borrower| borrower == current())
    });
    let Some(borrower) = borrower else {
        return refuse();
    };
    let _place = mark_broken(pool, holder, borrower);
    close_written_off(pool, holder, borrower)
}

fn close_written_off(pool: Pool, holder: FiberId, borrower: FiberId) -> Result<()> {
    let has = |state| {
        LOANS.with_borrow(|loans| {
            (loans.range(keys_of(holder))).any(|(_, loan)| loan.is_of(pool, borrower, state))
        })
    };
    while has(LoanState::WrittenOff) && !has(LoanState::Lent) {
        let is_broken = |loan: &Loan| loan.is_of(pool, borrower, LoanState::WrittenOff);
        let pooled = take(holder, is_broken).expect("it has been found").pooled;
        pool.discard(pool.handle(pooled, drivers::end_open_transaction)?.0)?;
    }
    Ok(())
}

pub(crate) fn has_loans(holder: FiberId) -> bool {
    LOANS.with_borrow(|loans| loans.range(keys_of(holder)).next().is_some())
}

/// Closes what a tree or a classic request has not returned. No failure skips a later step.
pub(crate) fn reclaim(holder: FiberId) -> Ending {
    let mut worst = Ending::Returned;
    while let Some(loan) = take(holder, |_| true) {
        if loan.state == LoanState::Lent {
            let (file, line) = &loan.site;
            let file = log_text(file.as_bytes().unwrap_or_default());
            let message = format!(
                "Closing a pooled connection that was borrowed in {file} on line {line} and never put back"
            );
            channel::log(Level::Warn, message);
        }
        let (pool, connection) = (Pool::of(&loan.pool), &loan.pooled.connection);
        worst = worst.max(guard::run(|| _ = drivers::end_open_transaction(connection)));
        worst = worst.max(guard::run(|| _ = pool.close_connection(connection)));
        worst = worst.max(guard::run(move || drop(loan)));
    }
    worst
}

pub(super) fn forget_values() {
    LOANS.take().into_values().for_each(std::mem::forget);
}
