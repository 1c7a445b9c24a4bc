//! The end of a classic script, a command-line script or a bootstrap, and of the roots it started.

use std::cell::Cell;

use php_sapi::extension::Result;
use php_sapi::fiber;
use php_sapi::guard::{self, Ending};

use super::tree::{self, end_others, outlast};
use super::{context, events, pool};
use crate::scheduler::{self, FiberId, all_fibers};
use crate::{config, os};

#[derive(Clone, Copy, PartialEq, Eq)]
enum ScriptStage {
    /// `end_script` is still to come.
    Running,
    /// Shutdown functions and destructors.
    Ended,
    /// Session handlers, for one. Nothing would resume a coroutine that parked now.
    Closed,
}

thread_local! {
    static STAGE: Cell<ScriptStage> = const { Cell::new(ScriptStage::Running) };
}

/// Runs `start`, and sees to it that the new root ends before the engine's request does.
pub(super) fn start_root(start: impl FnOnce() -> FiberId) -> Result<FiberId> {
    if STAGE.get() == ScriptStage::Closed {
        let id = fiber::without_switching(start);
        fiber::free_spare();
        return Ok(id);
    }
    if STAGE.replace(ScriptStage::Running) == ScriptStage::Ended {
        php_sapi::repeat_script_end()?;
    }
    Ok(start())
}

fn end_roots(ending: Ending) {
    if scheduler::has_fibers() {
        guard::recover();
        end_others(FiberId::OUTER, ending);
        outlast(FiberId::OUTER, || !scheduler::has_fibers());
    } else if scheduler::has_started() {
        scheduler::lift_termination(FiberId::OUTER);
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
    STAGE.set(ScriptStage::Ended);
}

/// The last moment of the engine's request at which a coroutine can park. There is no time limit
/// any more, so those that a failed shutdown function has left are cancelled.
pub(crate) fn shut_down() {
    STAGE.set(ScriptStage::Closed);
    if scheduler::has_started() {
        end_roots(match guard::has_bailed_out() {
            true => Ending::BailedOut,
            false => Ending::Exited,
        });
        all_fibers().into_iter().for_each(scheduler::force_to_end);
        scheduler::lift_termination(FiberId::OUTER);
        fiber::free_spare();
    }
    // The connections of a forked process are still its parent's.
    if !os::is_forked_by_script() {
        tree::release_tree(FiberId::OUTER);
    }
    events::clear();
}

/// The engine's request has ended, and with it any value that was stored at the last moment.
pub(crate) fn forget_values() {
    STAGE.set(ScriptStage::Running);
    if scheduler::has_started() {
        scheduler::lift_termination(FiberId::OUTER);
    }
    tree::forget_fatal_error();
    context::forget_values();
    pool::forget_values();
}
