//! Tells the supervisor about OPcache restarts. OPcache has no hook for them before PHP 8.4.

use std::time::{Duration, Instant};

use shm_proto::notice::{Level, Notice, OpcacheState, RestartReason};

use crate::host::{self, with_exchange};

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

/// Call it as a PHP request starts that will outlast HTTP requests. Ends the process if it fails.
pub(crate) fn follow_clock() {
    if let Err(mismatch) = php_sapi::opcache::find_clock() {
        let message = format!(
            "{mismatch}, so changed files would go unnoticed; update oxphp and build again"
        );
        host::log(Level::Error, message);
        host::exit_at_once(1);
    }
}
