//! Starting fibers from other fibers, and how they are related.

use php_sapi::fiber::{self, Fiber};

use super::parking::step_aside;
use super::{FiberId, FiberState, add, can_park, check_termination, current, switch_to, with};

#[derive(Clone, Copy)]
pub(crate) struct Lineage {
    /// The outer fiber for a root.
    pub(crate) parent: FiberId,
    pub(crate) root: FiberId,
}

/// `None` for a fiber that has ended.
pub(crate) fn lineage(id: FiberId) -> Option<Lineage> {
    with(|scheduler| {
        let &FiberState { parent, root, .. } = scheduler.fibers.all.get(&id)?;
        Some(Lineage { parent, root })
    })
}

/// The root of the running fiber's tree, or the outer fiber outside any.
pub(crate) fn root() -> FiberId {
    match super::has_fibers() {
        true => with(|scheduler| scheduler.current().root),
        false => FiberId::OUTER,
    }
}

/// That of the running fiber.
pub(crate) fn scope() -> FiberId {
    match current() {
        FiberId::OUTER => FiberId::OUTER,
        _ => with(|scheduler| scheduler.current().scope),
    }
}

/// All but the outer one, oldest first.
pub(crate) fn all_fibers() -> Vec<FiberId> {
    let mut all: Vec<_> = with(|scheduler| scheduler.fibers.all.keys().copied().collect());
    all.retain(|&id| id != FiberId::OUTER);
    all.sort();
    all
}

/// Runs `job` as a child of this fiber, up to its first wait. A child of the outer fiber is a root.
pub(crate) fn spawn(fiber: Fiber, job: impl FnOnce() + 'static) -> FiberId {
    let parent = current();
    let id = add(|id, creator| match parent {
        FiberId::OUTER => FiberState::root(id, creator.scope),
        _ => FiberState {
            parent,
            ..FiberState::root(creator.root, creator.scope)
        },
    });
    let start = || switch_to(id, || fiber.start(job));
    match with(|scheduler| scheduler.fibers.all[&scheduler.fibers.all[&id].scope].sealed) {
        true => fiber::without_switching(start),
        false => start(),
    }
    if with(|scheduler| scheduler.is_held_up(parent)) && can_park() {
        if parent != FiberId::OUTER {
            with(|scheduler| scheduler.fibers.ready.push_back(parent));
        }
        step_aside();
    }
    check_termination(true);
    id
}

/// The running fiber's scope is about to close, so fibers that start in it now cannot park.
pub(crate) fn seal() {
    with(|scheduler| scheduler.current().sealed = true);
}
