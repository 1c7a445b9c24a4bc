//! The one tree of spans that APM and the profiler record for a request.
//!
//! It lives in the request's `InFlight`, so it follows the request across parks and goes with it.
//! `Exchange::end` sends it after the response, if it is wanted.

mod details;
mod stacks;
mod tree;
mod usage;

pub(crate) use shm_proto::spans::text;
pub(crate) use tree::Tree;

use crate::host::with_exchange;
use crate::scheduler::TaskId;

/// Shows `action` the running request's tree, which this begins if need be. `None` outside a
/// request. `action` must not call into the engine.
pub(crate) fn with<T>(action: impl FnOnce(&mut Tree) -> T) -> Option<T> {
    with_exchange(|exchange| Some(action(exchange.running.as_mut()?.begin_spans()))).flatten()
}

/// As `with`, but `None` unless the tree has been begun.
pub(crate) fn if_begun<T>(action: impl FnOnce(&mut Tree) -> T) -> Option<T> {
    with_exchange(|exchange| Some(action(exchange.running.as_mut()?.spans.as_mut()?))).flatten()
}

/// The running coroutine's spans become children of what is open in `starter`.
pub(crate) fn begin_coroutine(starter: TaskId) {
    if_begun(|tree| tree.begin_coroutine(starter));
}

pub(crate) fn end_coroutine() {
    if_begun(Tree::end_coroutine);
}
