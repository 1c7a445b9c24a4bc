//! How coroutines start and end, alone and as a tree.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use php_sapi::FatalError;
use php_sapi::extension::{Result, Stop, Value, check};
use php_sapi::fiber::{self, Fiber};
use php_sapi::guard::{self, Ending};
use rustc_hash::FxHashMap;
use shm_proto::notice::{Level, log_text};

use super::{context, events};
use crate::scheduler::{self, Doom, Outcome, TaskId, all_tasks, current, lineage};
use crate::{host, resident};

thread_local! {
    /// The coroutines that `spawn` has started and that have not ended, by their root.
    static MEMBERS: RefCell<FxHashMap<TaskId, BTreeSet<TaskId>>> = RefCell::default();
    static LAST_ERROR_WAS_INTERRUPTION: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn note_fatal_error(error: &FatalError) {
    LAST_ERROR_WAS_INTERRUPTION.set(!error.failure);
}

/// Whether this is the root of a tree in which something still runs.
pub(super) fn is_alive(root: TaskId) -> bool {
    scheduler::has_tasks() && MEMBERS.with_borrow(|members| members.contains_key(&root))
}

fn members(root: TaskId) -> Vec<TaskId> {
    MEMBERS.with_borrow(|members| members.get(&root).into_iter().flatten().copied().collect())
}

/// Starts a coroutine, and returns when that first waits.
pub(crate) fn spawn(body: impl FnOnce() -> Result<()> + 'static) -> Result<TaskId> {
    if current() == TaskId::OUTER {
        fiber::release_ended();
    }
    let fiber = Fiber::spare().map_or_else(Fiber::new, Ok)?;
    check()?;
    Ok(scheduler::spawn(fiber, || run(body)))
}

fn run(body: impl FnOnce() -> Result<()>) {
    let (id, root) = (current(), super::tree());
    MEMBERS.with_borrow_mut(|members| members.entry(root).or_default().insert(id));
    let ending = guard::run(|| _ = body().or_else(log_uncaught));
    end_others(root, ending);
    host::exit_if_forked_by_script();
    end_others(root, guard::run(|| release(id, root)));
    scheduler::end_turn();

    let last = MEMBERS.with_borrow_mut(|members| {
        let tree = members.get_mut(&root).expect("it is a member");
        tree.remove(&id);
        tree.is_empty() && members.remove(&root).is_some()
    });
    let scope = lineage(id).map_or(TaskId::OUTER, |lineage| lineage.scope);
    if last && scope == TaskId::OUTER {
        end_others(root, guard::run(|| context::release(root)));
    }
    if last || id == root {
        scheduler::wake(scope);
    }
}

/// Lets go of what a coroutine holds. A root's store lasts as long as its tree.
fn release(id: TaskId, root: TaskId) {
    if id != root {
        context::release(id);
    }
}

/// An exception ends only its own coroutine.
fn log_uncaught(stop: Stop) -> Result<()> {
    let text = stop.catch()?.call_method("__toString", &[]);
    let text = text.or_else(|stop| stop.catch().and_then(|_| Value::string("an exception")))?;
    let text = log_text(text.as_bytes().unwrap_or_default());
    let id = current().0;
    host::log(
        Level::Error,
        format!("Coroutine {id} ended with uncaught {text}"),
    );
    Ok(())
}

/// What the ending of one coroutine means for the others.
fn doom_after(ending: Ending) -> Option<Doom> {
    match ending {
        Ending::Returned | Ending::Threw => None,
        Ending::Exited => Some(Doom::Unwind),
        Ending::BailedOut if LAST_ERROR_WAS_INTERRUPTION.get() => Some(Doom::Unwind),
        Ending::BailedOut => Some(Doom::Abandon),
    }
}

/// Where the engine does not outlive a fatal error, the whole script ends rather than one tree.
fn end_others(root: TaskId, ending: Ending) {
    // One that was told to end has had the others told as well.
    let Some(doom) = doom_after(ending).filter(|_| !scheduler::was_doomed()) else {
        return;
    };
    let (others, head) = match guard::is_containing() {
        true => (members(root), root),
        false => (all_tasks(), TaskId::OUTER),
    };
    for id in others
        .into_iter()
        .chain([head])
        .filter(|&id| id != current())
    {
        scheduler::doom(id, Some(doom));
    }
}

/// A request's tree, as its root sees it.
pub(crate) struct Tree {
    root: TaskId,
    ending: Cell<Ending>,
}

impl Tree {
    pub(crate) fn of_running_request() -> Self {
        Self {
            root: current(),
            ending: Cell::new(Ending::Returned),
        }
    }

    pub(crate) fn has_children(&self) -> bool {
        is_alive(self.root)
    }

    /// Call it after each step of the root's, with the request's worst ending so far.
    pub(crate) fn after(&self, ending: Ending) {
        if self.ending.replace(ending) != ending {
            end_others(self.root, ending);
        }
    }

    /// Waits for the children, under the request's deadline. Later ones cannot park.
    pub(crate) fn outlast_children(&self) -> Ending {
        let ending = outlast(self.root, || !self.has_children());
        scheduler::seal();
        // Only where the root could not park are any left.
        members(self.root)
            .into_iter()
            .for_each(scheduler::force_to_end);
        ending
    }

    /// Lets go of what the root holds.
    pub(crate) fn release(self) -> Ending {
        guard::run(|| {
            release(self.root, self.root);
            context::release(self.root);
        })
    }
}

/// No PHP code runs here that would notice an interruption, so it is raised on the spot.
fn outlast(root: TaskId, have_ended: impl Fn() -> bool) -> Ending {
    let mut worst = Ending::Returned;
    while scheduler::outlast(&have_ended) == Outcome::Interrupted {
        scheduler::doom(current(), None);
        worst = guard::check_interruption();
        end_others(root, worst);
    }
    scheduler::doom(current(), None);
    worst
}

/// A script ends when its coroutines have. Those of a bootstrap are cancelled.
pub(crate) fn end_script(mut ending: Ending) {
    if resident::is_enabled() {
        if ending != Ending::BailedOut {
            guard::run(|| _ = events::stop());
        }
        ending = ending.max(Ending::Exited);
    }
    if scheduler::has_tasks() {
        end_others(TaskId::OUTER, ending);
        outlast(TaskId::OUTER, || !scheduler::has_tasks());
    }
}

/// The last moment of the engine's request at which PHP code can run.
pub(crate) fn shut_down() {
    if scheduler::has_started() {
        outlast(TaskId::OUTER, || !scheduler::has_tasks());
        all_tasks().into_iter().for_each(scheduler::force_to_end);
        scheduler::doom(TaskId::OUTER, None);
        fiber::free_spare();
    }
    context::release(TaskId::OUTER);
    events::clear();
}
