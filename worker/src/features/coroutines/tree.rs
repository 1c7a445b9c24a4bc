//! How coroutines start and end, alone and as a tree.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use php_sapi::FatalError;
use php_sapi::extension::{Result, Stop, check};
use php_sapi::fiber::{self, Fiber};
use php_sapi::guard::{self, Ending};
use rustc_hash::FxHashMap;
use shm_proto::notice::Level;

use super::{context, pool, request, script};
use crate::channel::log_exception;
use crate::features::telemetry::{profiler, spans};
use crate::features::{connections, decorators, shared};
use crate::os;
use crate::scheduler::{self, FiberId, Outcome, Termination, all_fibers, current};

thread_local! {
    /// The coroutines that `spawn` has started and that have not ended, by their root.
    static MEMBERS: RefCell<FxHashMap<FiberId, BTreeSet<FiberId>>> = RefCell::default();
    /// The fiber that has had one, and how the others must end. It is taken when that fiber ends.
    static FATAL_ERROR: Cell<Option<(FiberId, Termination)>> = const { Cell::new(None) };
}

pub(crate) fn note_fatal_error(error: &FatalError) {
    let termination = match error.failure {
        true => Termination::Abandon,
        false => Termination::Unwind,
    };
    FATAL_ERROR.set(Some((current(), termination)));
}

pub(super) fn forget_fatal_error() {
    FATAL_ERROR.take();
}

/// Whether this is the root of a tree in which something still runs.
pub(super) fn is_alive(root: FiberId) -> bool {
    scheduler::has_fibers() && MEMBERS.with_borrow(|members| members.contains_key(&root))
}

pub(super) fn members(root: FiberId) -> Vec<FiberId> {
    MEMBERS.with_borrow(|members| members.get(&root).into_iter().flatten().copied().collect())
}

/// Starts a coroutine, and returns when that first waits.
pub(crate) fn spawn(body: impl FnOnce() -> Result<()> + 'static) -> Result<FiberId> {
    if fiber::has_ended() && scheduler::scope() == FiberId::OUTER {
        fiber::release_ended();
    }
    let fiber = Fiber::spare().map_or_else(Fiber::new, Ok)?;
    check()?;
    let starter = current();
    let start = || scheduler::spawn(fiber, move || run(starter, body));
    match starter {
        FiberId::OUTER => script::start_root(start),
        _ => Ok(start()),
    }
}

fn run(starter: FiberId, body: impl FnOnce() -> Result<()>) {
    spans::begin_coroutine(starter);
    profiler::begin_coroutine(starter);
    let (id, root, scope) = (current(), scheduler::root(), scheduler::scope());
    MEMBERS.with_borrow_mut(|members| members.entry(root).or_default().insert(id));
    let note = |ending| {
        if ending == Ending::BailedOut && scope != FiberId::OUTER {
            request::note_bailout(root);
        }
        end_others(root, ending);
    };
    let ending = guard::run(|| _ = body().or_else(log_uncaught));
    note(ending);
    os::exit_if_forked_by_script();
    note(release(id, root));
    note(connections::end_fiber(ending));
    profiler::end_coroutine();
    spans::end_coroutine();
    scheduler::end_turn();

    let last = MEMBERS.with_borrow_mut(|members| {
        let tree = members.get_mut(&root).expect("it is a member");
        tree.remove(&id);
        tree.is_empty() && members.remove(&root).is_some()
    });
    if last && scope == FiberId::OUTER {
        note(release_tree(root).max(release(id, root)));
        note(connections::end_fiber(ending));
    }
    if last || id == root {
        scheduler::wake(scope);
    }
}

/// Lets go of what a coroutine holds. A root's store lasts as long as its tree.
pub(super) fn release(id: FiberId, root: FiberId) -> Ending {
    let mut worst = Ending::Returned;
    // Either step may run code that gives the other more to do.
    loop {
        worst = worst.max(if pool::has_manager(id) {
            guard::run(|| pool::end_manager(id))
        } else if id != root && context::has_store(id) {
            guard::run(|| context::release(id))
        } else {
            shared::release_fiber(id);
            return worst;
        });
    }
}

pub(super) fn holds_anything(root: FiberId) -> bool {
    decorators::has_instances(root)
        || context::has_store(root)
        || pool::has_loans(root)
        || pool::has_manager(root)
}

/// Lets go of what a tree holds. The store goes first, since its objects may return connections.
pub(super) fn release_tree(root: FiberId) -> Ending {
    let mut worst = Ending::Returned;
    while holds_anything(root) {
        guard::recover();
        worst = worst.max(guard::run(|| decorators::release_instances(root)));
        worst = worst.max(release(root, root));
        worst = worst.max(guard::run(|| context::release(root)));
        worst = worst.max(pool::reclaim(root));
    }
    worst
}

/// An exception ends only its own coroutine.
fn log_uncaught(stop: Stop) -> Result<()> {
    let what = format!("Coroutine {} ended with uncaught", current().0);
    log_exception(Level::Error, &what, stop)
}

/// What the ending of the running coroutine means for the others.
fn termination_after(ending: Ending) -> Option<Termination> {
    let own_error = match ending {
        Ending::Returned | Ending::Threw => return None,
        Ending::Exited => None,
        Ending::BailedOut => FATAL_ERROR.take().filter(|&(id, _)| id == current()),
    };
    match own_error {
        Some((_, termination)) => Some(termination),
        // One that was told to end has had the others told as well.
        None if scheduler::was_terminated() => None,
        None if ending == Ending::Exited => Some(Termination::Unwind),
        None => Some(Termination::Abandon),
    }
}

/// Where the engine does not outlive a fatal error, the whole script ends rather than one tree.
pub(super) fn end_others(root: FiberId, ending: Ending) {
    let Some(termination) = termination_after(ending) else {
        return;
    };
    let (others, head) = match guard::is_containing() {
        true => (members(root), root),
        false => (all_fibers(), FiberId::OUTER),
    };
    let others = others.into_iter().chain([head]);
    for id in others.filter(|&id| id != current()) {
        scheduler::terminate(id, termination);
    }
}

/// No PHP code runs here that would notice an interruption, so it is raised on the spot.
pub(super) fn outlast(root: FiberId, have_ended: impl Fn() -> bool) -> Ending {
    let mut worst = Ending::Returned;
    while scheduler::outlast(&have_ended) == Outcome::Interrupted {
        scheduler::lift_termination(current());
        worst = worst.max(guard::check_interruption());
        end_others(root, worst);
    }
    scheduler::lift_termination(current());
    worst
}
