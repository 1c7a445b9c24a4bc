//! Keeps the destructors of one request's garbage away from another's output, headers and session.
//!
//! Nothing tells whose a cycle is. So a collection runs with a request's state only if no other
//! request has run since the last one. Otherwise it runs with the bootstrap's, or is put off.

use std::cell::Cell;
use std::rc::Rc;

use php_sapi::fiber::{self, Fiber};
use php_sapi::memory;

use super::{FiberId, can_park, scopes};
use crate::os;

/// The requests that have run since the last collection.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owners {
    Nobody,
    Only(FiberId),
    Several,
}

thread_local! {
    static OWNERS: Cell<Owners> = const { Cell::new(Owners::Nobody) };
}

pub(super) fn note_running(scope: FiberId) {
    match OWNERS.get() {
        _ if scope == FiberId::OUTER => {}
        Owners::Nobody => OWNERS.set(Owners::Only(scope)),
        Owners::Only(owner) if owner == scope => {}
        _ => OWNERS.set(Owners::Several),
    }
}

/// Returns how many values it has freed, or `None` if the engine may collect where it stands.
pub(crate) fn divert_collection() -> Option<i32> {
    match scopes::loaded() {
        None => Some(0),
        Some(FiberId::OUTER) => {
            OWNERS.set(Owners::Nobody);
            None
        }
        Some(scope) if OWNERS.get() == Owners::Only(scope) || os::is_forked_by_script() => None,
        Some(scope) => Some(fiber::for_excursion(|| collect_outside(scope)).unwrap_or(0)),
    }
}

fn collect_outside(scope: FiberId) -> Option<i32> {
    // On a fiber of its own, which puts a pending exception aside and contains a fatal error.
    let fiber = can_park().then(|| Fiber::spare().or_else(|| Fiber::new().ok()))??;
    let count = Rc::new(Cell::new(0));
    let report = count.clone();
    let parked = fiber.start(move || {
        scopes::load(FiberId::OUTER);
        report.set(memory::collect_cycles());
        scopes::load(scope);
    });
    debug_assert!(parked.is_none(), "a collection refuses switches");
    Some(count.get())
}
