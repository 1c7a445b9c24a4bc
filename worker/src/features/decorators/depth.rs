//! How deeply intercepted calls are nested in each coroutine.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::scheduler::{self, FiberId};

/// Each level takes room on the native stack, which a coroutine has little of.
pub(super) const MAX_DEPTH: usize = 256;

/// Counted apart, so that turning APM on changes no program's behaviour.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Nesting {
    Decorated,
    Traced,
}

thread_local! {
    static DEPTHS: RefCell<BTreeMap<(FiberId, Nesting), usize>> =
        const { RefCell::new(BTreeMap::new()) };
}

impl Nesting {
    pub(super) fn has_room(self) -> bool {
        let key = (scheduler::current(), self);
        DEPTHS.with_borrow(|depths| depths.get(&key).is_none_or(|&depth| depth < MAX_DEPTH))
    }

    pub(super) fn enter(self) -> DepthGuard {
        let key = (scheduler::current(), self);
        DEPTHS.with_borrow_mut(|depths| *depths.entry(key).or_default() += 1);
        DepthGuard(key)
    }
}

/// It is dropped after a fatal error too.
pub(super) struct DepthGuard((FiberId, Nesting));

impl Drop for DepthGuard {
    fn drop(&mut self) {
        DEPTHS.with_borrow_mut(|depths| match depths.get_mut(&self.0) {
            Some(depth) if *depth > 1 => *depth -= 1,
            _ => _ = depths.remove(&self.0),
        });
    }
}
