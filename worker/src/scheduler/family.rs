//! Starting tasks from other tasks, and ending them from outside.

use php_sapi::Interruption;
use php_sapi::fiber::{self, Fiber};
use php_sapi::guard;

use super::parking::step_aside;
use super::{Task, TaskId, add, can_park, current, has_started, listener, switch_to, with};
use crate::channel::{Exchange, with_exchange};

/// How a task must end, as soon as it runs again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Doom {
    /// With an exception that it may catch. Only for an async task.
    Cancel,
    /// Running its `finally` blocks.
    Unwind,
    /// As after a fatal error.
    Abandon,
}

#[derive(Clone, Copy)]
pub(crate) struct Lineage {
    /// The outer task for a root.
    pub(crate) parent: TaskId,
    pub(crate) root: TaskId,
}

/// `None` for a task that has ended.
pub(crate) fn lineage(id: TaskId) -> Option<Lineage> {
    with(|scheduler| {
        let &Task { parent, root, .. } = scheduler.tasks.all.get(&id)?;
        Some(Lineage { parent, root })
    })
}

/// The root of the running task's tree, or the outer task outside any.
pub(crate) fn root() -> TaskId {
    match super::has_tasks() {
        true => with(|scheduler| scheduler.current().root),
        false => TaskId::OUTER,
    }
}

/// That of the running task.
pub(crate) fn scope() -> TaskId {
    match current() {
        TaskId::OUTER => TaskId::OUTER,
        _ => with(|scheduler| scheduler.current().scope),
    }
}

/// All but the outer one, oldest first.
pub(crate) fn all_tasks() -> Vec<TaskId> {
    let mut all: Vec<_> = with(|scheduler| scheduler.tasks.all.keys().copied().collect());
    all.retain(|&id| id != TaskId::OUTER);
    all.sort();
    all
}

/// Runs `job` as a child of this task, up to its first wait. A child of the outer task is a root.
pub(crate) fn spawn(fiber: Fiber, job: impl FnOnce() + 'static) -> TaskId {
    let parent = current();
    let id = add(|id, creator| match parent {
        TaskId::OUTER => Task::root(id, creator.scope),
        _ => Task {
            parent,
            ..Task::root(creator.root, creator.scope)
        },
    });
    let start = || switch_to(id, || fiber.start(job));
    match with(|scheduler| scheduler.tasks.all[&scheduler.tasks.all[&id].scope].sealed) {
        true => fiber::without_switching(start),
        false => start(),
    }
    if with(|scheduler| scheduler.is_held_up(parent)) && can_park() {
        if parent != TaskId::OUTER {
            with(|scheduler| scheduler.tasks.ready.push_back(parent));
        }
        step_aside();
    }
    heed_news(true);
    id
}

/// The running task's scope is about to close, so tasks that start in it now cannot park.
pub(crate) fn seal() {
    with(|scheduler| scheduler.current().sealed = true);
}

/// `None` lifts a doom that the task has not met yet.
pub(crate) fn doom(id: TaskId, doom: Option<Doom>) {
    with(|scheduler| {
        if let Some(task) = scheduler.tasks.wake(id) {
            task.doom = doom.and(task.doom.max(doom));
            task.was_doomed = doom.is_some();
        }
    });
}

/// Resumes a doomed task until it has ended, where the scheduler can no longer run in order.
pub(crate) fn force_to_end(id: TaskId) {
    while let Some(fiber) = with(|scheduler| scheduler.tasks.all.get_mut(&id)?.fiber.take()) {
        doom(id, Some(Doom::Abandon));
        switch_to(id, || fiber.resume());
    }
}

/// Returns whether the running task is doomed. It then ends when the running function returns.
pub(crate) fn meet_doom() -> bool {
    let unwinds = |doom: &mut Doom| *doom <= Doom::Unwind;
    match with(|scheduler| {
        let doom = &mut scheduler.current().doom;
        doom.take_if(unwinds).or(*doom)
    }) {
        Some(Doom::Cancel) => listener().throw_cancellation(),
        Some(Doom::Unwind) => guard::unwind(),
        Some(Doom::Abandon) => php_sapi::request_attention(),
        None => return false,
    }
    true
}

/// As `meet_doom`, but also for the request's deadline or cancellation. Its error is raised in the
/// request's own task, which then has the others unwind. One that is not `patient` cannot wait for
/// that, and unwinds now.
pub(super) fn begin_to_end(heeds_doom: bool, patient: bool) -> bool {
    listener().check_cancellation();
    if heeds_doom && meet_doom() {
        return true;
    }
    if with_exchange(|exchange| exchange.interruption().is_some()) != Some(true) {
        return false;
    }
    let scope = scope();
    if scope == current() {
        php_sapi::request_attention();
        return true;
    }
    with(|scheduler| (scheduler.tasks.wake(scope)).map(|task| task.alerted = true));
    if patient && can_park() {
        return false;
    }
    with(|scheduler| scheduler.current().was_doomed = true);
    guard::unwind();
    true
}

/// After other tasks have run. If they have ended this one's tree, it must end too, even if what it
/// waited for has come.
pub(super) fn heed_news(heeds_doom: bool) -> bool {
    let has_news = with(|scheduler| {
        let task = scheduler.current();
        std::mem::take(&mut task.alerted) || task.doom.is_some()
    });
    has_news && begin_to_end(heeds_doom, true)
}

pub(crate) fn take_interruption() -> Option<Interruption> {
    if has_started()
        && with(|scheduler| {
            scheduler
                .current()
                .doom
                .take_if(|doom| *doom == Doom::Abandon)
        })
        .is_some()
    {
        return Some(Interruption::Abandoned);
    }
    with_exchange(Exchange::take_interruption).flatten()
}

/// Whether `meet_doom` would throw.
pub(crate) fn must_unwind() -> bool {
    with(|scheduler| {
        scheduler
            .current()
            .doom
            .is_some_and(|doom| doom <= Doom::Unwind)
    })
}

/// Whether the running task has been told to end.
pub(crate) fn was_doomed() -> bool {
    with(|scheduler| scheduler.current().was_doomed)
}
