//! The one tree of spans that APM and the profiler record for a request.
//!
//! It lives in the request's `InFlight`, so it follows the request across parks and goes with it.
//! `Exchange::end` sends it after the response, if it is wanted.

mod details;
mod stacks;
mod tree;
mod usage;

use std::any::Any;

pub(crate) use shm_proto::spans::text;
pub(crate) use tree::Tree;

use crate::channel::{Exchange, with_exchange};
use crate::scheduler::FiberId;

/// Shows `action` the running request's tree, which this begins if need be. `None` outside a
/// request. `action` must not call into the engine.
pub(crate) fn with<T>(action: impl FnOnce(&mut Tree) -> T) -> Option<T> {
    with_exchange(|exchange| {
        if exchange.running.as_ref()?.spans.is_none() {
            let tree = Tree::new(exchange.request().head.recording);
            exchange.running.as_mut()?.spans = Some(Box::new(tree));
        }
        tree_of(exchange).map(action)
    })?
}

/// As `with`, but `None` unless the tree has been begun.
pub(crate) fn if_begun<T>(action: impl FnOnce(&mut Tree) -> T) -> Option<T> {
    with_exchange(|exchange| tree_of(exchange).map(action))?
}

fn tree_of(exchange: &mut Exchange) -> Option<&mut Tree> {
    (exchange.running.as_mut()?.spans.as_deref_mut()? as &mut dyn Any).downcast_mut()
}

/// The running coroutine's spans become children of what is open in `starter`.
pub(crate) fn begin_coroutine(starter: FiberId) {
    if_begun(|tree| tree.stacks.inherit_from(starter));
}

pub(crate) fn end_coroutine() {
    if_begun(Tree::end_coroutine);
}
