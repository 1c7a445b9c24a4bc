//! Which request's state is in the engine. It is moved only when another request's code must run.

use std::cell::{Cell, RefCell};

use php_sapi::state::RequestState;
use rustc_hash::FxHashMap;

use super::{FiberId, garbage};
use crate::channel::{InFlight, with_exchange};

thread_local! {
    /// A scope is named after its root fiber. `None` while the engine is blank.
    static LOADED: Cell<Option<FiberId>> = const { Cell::new(Some(FiberId::OUTER)) };
    static STORED: RefCell<FxHashMap<FiberId, (RequestState, Option<InFlight>)>> = RefCell::default();
}

/// Leaves the engine blank, and no request running.
pub(super) fn unload() {
    let Some(scope) = LOADED.take() else { return };
    (super::listener().unloading)(scope != FiberId::OUTER);
    // SAFETY: the engine holds that scope's state. Each caller fills it again, or returns to the
    // scheduler, which runs no PHP code without loading a scope.
    let state = unsafe {
        match scope {
            FiberId::OUTER => RequestState::take_as_baseline(),
            _ => RequestState::take(),
        }
    };
    let request = with_exchange(|exchange| exchange.switch_to(None)).flatten();
    STORED.with_borrow_mut(|stored| stored.insert(scope, (state, request)));
}

pub(super) fn load(scope: FiberId) {
    if LOADED.get() == Some(scope) {
        return;
    }
    unload();
    let stored = STORED.with_borrow_mut(|stored| stored.remove(&scope));
    let (state, request) = stored.expect("a scope lasts as long as its fibers");
    with_exchange(|exchange| exchange.switch_to(request));
    // SAFETY: `unload` has left the engine blank.
    unsafe { state.put() };
    LOADED.set(Some(scope));
    garbage::note_running(scope);
}

/// The scope's root fiber must fill the engine first of all.
pub(super) fn open(scope: FiberId, request: InFlight) {
    unload();
    with_exchange(|exchange| exchange.switch_to(Some(request)));
    LOADED.set(Some(scope));
    garbage::note_running(scope);
}

/// The scope's root fiber has left the engine blank.
pub(super) fn close() {
    LOADED.set(None);
}

/// The scope whose state is in the engine.
pub(super) fn loaded() -> Option<FiberId> {
    LOADED.get()
}
