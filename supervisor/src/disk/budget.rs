//! An amount that all requests share, and that no one site can use up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

struct Whole {
    left: AtomicU64,
    has_rivals: AtomicBool,
}

/// One site's access to the amount.
#[derive(Clone)]
pub struct Budget(Arc<(Arc<Whole>, AtomicU64)>);

/// A part of a budget, returned when dropped.
pub struct Lease {
    budget: Budget,
    held: u64,
}

impl Budget {
    pub fn new(amount: u64) -> Self {
        let whole = Whole {
            left: amount.into(),
            has_rivals: false.into(),
        };
        Self(Arc::new((Arc::new(whole), AtomicU64::new(0))))
    }

    pub fn for_another_site(&self) -> Self {
        Self(Arc::new((self.0.0.clone(), AtomicU64::new(0))))
    }

    /// With rivals, a site may hold no more than it leaves free. One greedy site then gets half,
    /// two get a third each, and something is always left for the others.
    pub fn set_rivals(&self, has_rivals: bool) {
        self.0.0.has_rivals.store(has_rivals, Relaxed);
    }

    pub fn lease(&self) -> Lease {
        Lease {
            budget: self.clone(),
            held: 0,
        }
    }
}

impl Lease {
    pub fn try_grow(&mut self, amount: u64) -> bool {
        let (whole, own) = &*self.budget.0;
        let must_leave = match whole.has_rivals.load(Relaxed) {
            true => own.load(Relaxed) + amount,
            false => 0,
        };
        let take = |left: u64| left.checked_sub(amount).filter(|&left| left >= must_leave);
        let granted = whole.left.fetch_update(Relaxed, Relaxed, take).is_ok();
        if granted {
            own.fetch_add(amount, Relaxed);
            self.held += amount;
        }
        granted
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let (whole, own) = &*self.budget.0;
        own.fetch_sub(self.held, Relaxed);
        whole.left.fetch_add(self.held, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take_all(budget: &Budget) -> Lease {
        let mut lease = budget.lease();
        while lease.try_grow(1) {}
        lease
    }

    #[test]
    fn a_site_alone_gets_everything_and_among_rivals_half_of_what_is_left() {
        let budget = Budget::new(64);
        assert_eq!(take_all(&budget).held, 64);
        budget.set_rivals(true);
        let leases = [(); 3].map(|()| take_all(&budget.for_another_site()));
        assert_eq!(leases.each_ref().map(|lease| lease.held), [32, 16, 8]);
        drop(leases);
        assert_eq!(take_all(&budget).held, 32);
    }
}
