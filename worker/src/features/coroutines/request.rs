//! The end of a tree whose root is a resident worker's request.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use php_sapi::guard::Ending;

use super::tree::{self, end_others, release, release_tree};
use crate::scheduler::{self, FiberId, current};

thread_local! {
    /// The roots of trees in which a child has met a fatal error or the deadline.
    static BAILED_OUT: RefCell<BTreeSet<FiberId>> = const { RefCell::new(BTreeSet::new()) };
    /// Ended roots that still hold something.
    static LEFTOVERS: RefCell<Vec<FiberId>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn note_bailout(root: FiberId) {
    BAILED_OUT.with_borrow_mut(|roots| roots.insert(root));
}

/// A request's tree, as its root sees it.
pub(crate) struct RequestTree {
    root: FiberId,
    ending: Cell<Ending>,
}

impl RequestTree {
    pub(crate) fn of_running_request() -> Self {
        Self {
            root: current(),
            ending: Cell::new(Ending::Returned),
        }
    }

    pub(crate) fn has_children(&self) -> bool {
        tree::is_alive(self.root)
    }

    /// Call it after each step of the root's, with the request's worst ending so far.
    pub(crate) fn after(&self, ending: Ending) {
        if self.ending.replace(ending) != ending {
            end_others(self.root, ending);
        }
    }

    /// Waits for the children, under the request's deadline, and returns their worst ending too.
    /// Later ones cannot park.
    pub(crate) fn outlast_children(&self) -> Ending {
        let root = self.root;
        // The children may be waiting for the root's connections.
        let mut worst = release(root, root);
        end_others(root, worst);
        worst = worst.max(tree::outlast(root, || !self.has_children()));
        scheduler::seal();
        // Only where the root could not park are any left.
        (tree::members(root).into_iter()).for_each(scheduler::force_to_end);
        match BAILED_OUT.with_borrow_mut(|roots| roots.remove(&root)) {
            true => Ending::BailedOut,
            false => worst,
        }
    }

    /// Lets go of what the tree holds.
    pub(crate) fn release(&self) -> Ending {
        release_tree(self.root)
    }
}

/// The last destructors run after `release`, and may use the context or a pool.
impl Drop for RequestTree {
    fn drop(&mut self) {
        BAILED_OUT.with_borrow_mut(|roots| roots.remove(&self.root));
        if tree::holds_anything(self.root) {
            LEFTOVERS.with_borrow_mut(|roots| roots.push(self.root));
        }
    }
}

pub(crate) fn has_leftovers() -> bool {
    !LEFTOVERS.with_borrow(Vec::is_empty)
}

/// Call it between requests.
pub(crate) fn release_leftovers() {
    for root in LEFTOVERS.take() {
        release_tree(root);
    }
}
