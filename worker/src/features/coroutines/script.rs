//! The end of a classic script, a command-line script or a bootstrap, and of the roots it started.

use std::cell::Cell;

use php_sapi::extension::Result;
use php_sapi::fiber;
use php_sapi::guard::{self, Ending};

use super::tree::{self, end_others, outlast};
use super::{context, events, pool};
use crate::scheduler::{self, TaskId, all_tasks};
use crate::{config, os};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// `end_script` is still to come.
    Running,
    /// Shutdown functions and destructors.
    Ended,
    /// Session handlers, for one. Nothing would resume a coroutine that parked now.
    Closed,
}

thread_local! {
    static STAGE: Cell<Stage> = const { Cell::new(Stage::Running) };
}

/// Runs `start`, and sees to it that the new root ends before the engine's request does.
pub(super) fn start_root(start: impl FnOnce() -> TaskId) -> Result<TaskId> {
    if STAGE.get() == Stage::Closed {
        let id = fiber::without_switching(start);
        fiber::free_spare();
        return Ok(id);
    }
    if STAGE.replace(Stage::Running) == Stage::Ended {
        php_sapi::repeat_script_end()?;
    }
    Ok(start())
}

fn end_roots(ending: Ending) {
    if scheduler::has_tasks() {
        guard::recover();
        end_others(TaskId::OUTER, ending);
        outlast(TaskId::OUTER, || !scheduler::has_tasks());
    } else if scheduler::has_started() {
        scheduler::doom(TaskId::OUTER, None);
    }
}

/// A script ends when its coroutines have. Those of a bootstrap are cancelled.
pub(crate) fn end_script(mut ending: Ending) {
    if config::is_resident() {
        if ending != Ending::BailedOut {
            guard::run(|| _ = events::stop());
        }
        ending = ending.max(Ending::Exited);
    }
    end_roots(ending);
    STAGE.set(Stage::Ended);
}

/// The last moment of the engine's request at which a coroutine can park. There is no time limit
/// any more, so those that a failed shutdown function has left are cancelled.
pub(crate) fn shut_down() {
    STAGE.set(Stage::Closed);
    if scheduler::has_started() {
        end_roots(match guard::has_bailed_out() {
            true => Ending::BailedOut,
            false => Ending::Exited,
        });
        all_tasks().into_iter().for_each(scheduler::force_to_end);
        scheduler::doom(TaskId::OUTER, None);
        fiber::free_spare();
    }
    // The connections of a forked process are still its parent's.
    if !os::is_forked_by_script() {
        tree::release_tree(TaskId::OUTER);
    }
    events::clear();
}

/// The engine's request has ended, and with it any value that was stored at the last moment.
pub(crate) fn forget_values() {
    STAGE.set(Stage::Running);
    if scheduler::has_started() {
        scheduler::doom(TaskId::OUTER, None);
    }
    tree::forget_fatal_error();
    context::forget_values();
    pool::forget_values();
}
