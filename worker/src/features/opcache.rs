//! Tells the supervisor about OPcache restarts. OPcache has no hook for them before PHP 8.4.

use std::cell::Cell;
use std::time::{Duration, Instant};

use shm_proto::notice::{Level, Notice, OpcacheState, RestartReason};

use crate::channel::{self, with_exchange};
use crate::os;

/// A look costs about as much as a short request.
const INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Default)]
pub(crate) struct Watch {
    last_look: Option<Instant>,
    reported: OpcacheState,
}

impl Watch {
    pub(crate) fn sample(&mut self) {
        if self.last_look.is_some_and(|at| at.elapsed() < INTERVAL) {
            return;
        }
        self.look();
    }

    pub(crate) fn look(&mut self) {
        self.last_look = Some(Instant::now());
        let Some(status) = php_sapi::opcache::status() else {
            return;
        };
        let state = OpcacheState {
            cached: status.enabled,
            pending: status.restart_pending.then_some(match status.full {
                false => RestartReason::Reset,
                true if status.out_of_keys => RestartReason::HashOverflow,
                true => RestartReason::OutOfMemory,
            }),
            restarts: [
                status.manual_restarts,
                status.oom_restarts,
                status.hash_restarts,
            ],
        };
        if std::mem::replace(&mut self.reported, state) != state {
            with_exchange(|exchange| exchange.notify(&Notice::Opcache(state)));
        }
    }
}

thread_local! {
    /// For requests that do not start the engine afresh.
    pub(crate) static WATCH: Cell<Watch> = Cell::default();
}

fn with_watch(action: fn(&mut Watch)) {
    let mut watch = WATCH.get();
    action(&mut watch);
    WATCH.set(watch);
}

pub(crate) fn sample() {
    with_watch(Watch::sample);
}

pub(crate) fn look() {
    with_watch(Watch::look);
}

/// Call it as a PHP request starts that will outlast HTTP requests. Ends the process if it fails.
pub(crate) fn follow_clock() {
    if let Err(mismatch) = php_sapi::opcache::find_clock() {
        let message = format!(
            "{mismatch}, so changed files would go unnoticed; update oxphp and build again"
        );
        channel::log(Level::Error, message);
        os::exit_at_once(1);
    }
}
