//! A worker's life. In classic mode: take a request, run it with fresh engine state, answer.

use anyhow::Result;
use nix::errno::Errno;
use php_sapi::{Engine, Outcome, opcache_lock};
use shm_proto::control::Boot;
use shm_proto::notice::{Level, Notice, log_text};
use shm_proto::request::Request;
use shm_proto::routed;

use crate::host::{self, Role, with_exchange};
use crate::request::{Exchange, with_info};
use crate::{directory, opcache, resident, snapshot};

pub(crate) fn run(mut engine: Engine, exchange: Exchange, check_locks: bool) -> Result<()> {
    let boot = exchange.boot;
    host::assume(Role::Worker(Box::new(exchange)));
    host::notice_forks();
    yield_to_the_supervisor();
    crate::api::note_process_start();
    if check_locks {
        engine.pass_through_shared_locks();
        with_exchange(|exchange| exchange.notify(&Notice::LocksPassed));
    }
    if let Some(settings) = resident::settings() {
        resident::run_bootstrap(engine, boot, settings);
        return Ok(());
    }
    if let Some(settings) = snapshot::preset() {
        return snapshot::serve_preset(engine, boot, settings);
    }
    with_exchange(Exchange::report_ready);

    let mut classic = Classic::default();
    opcache_lock::keep_between_requests();
    while with_exchange(|it| it.begin_next(opcache_lock::release)) == Some(true) {
        classic.run(&mut engine, boot)?;
    }
    Ok(())
}

/// What a worker remembers from one classic request to the next.
#[derive(Default)]
pub(crate) struct Classic {
    opcache: opcache::Watch,
    visit: directory::Visit,
}

impl Classic {
    /// Runs the running request with fresh engine state, and ends it.
    pub(crate) fn run(&mut self, engine: &mut Engine, boot: &Boot) -> Result<()> {
        let encoded = with_exchange(|it| it.encoded())
            .flatten()
            .unwrap_or_default();
        let request = Request::decode(&encoded)?;
        if let Some((ticket, upcoming)) = with_exchange(|it| it.place_in_queue()).flatten() {
            (self.visit).enter(request.head.script_filename, ticket, upcoming);
        }
        let before_script = || {
            self.opcache.sample();
            crate::profiler::begin_request();
        };
        let outcome = with_info(&request, boot, |info| engine.run(info, before_script));
        host::exit_if_forked_by_script();
        let refusal = match outcome {
            Outcome::Ran => None,
            Outcome::StartupFailed => Some(500),
            Outcome::ScriptUnavailable(error) => {
                Some(refuse_script(request.head.script_real_path, error))
            }
        };
        with_exchange(|exchange| exchange.end(refusal));
        if outcome == Outcome::StartupFailed {
            host::exit_at_once(0);
        }
        Ok(())
    }
}

fn refuse_script(path: &[u8], error: Errno) -> u16 {
    let script = log_text(path);
    host::log(Level::Warn, format!("Cannot open script {script}: {error}"));
    routed::failure_status(error)
}

/// A woken worker would otherwise take the CPU from whoever is queueing requests, and serve them
/// in twos and threes. A policy that the operator has chosen stays.
fn yield_to_the_supervisor() {
    // SAFETY: the parameters are a live value. A refusal only costs speed.
    unsafe {
        if libc::sched_getscheduler(0) == libc::SCHED_OTHER {
            libc::sched_setscheduler(
                0,
                libc::SCHED_BATCH,
                &libc::sched_param { sched_priority: 0 },
            );
        }
    }
}
