//! Classic mode: take a request, run it with fresh engine state, answer.

use anyhow::Result;
use nix::errno::Errno;
use php_sapi::{Engine, Outcome, opcache_lock};
use shm_proto::control::Boot;
use shm_proto::notice::{Level, log_text};
use shm_proto::request::Request;

use crate::channel::{self, Exchange, with_exchange, with_info};
use crate::features::opcache;
use crate::lifecycle;
use crate::os::{self, directory};

/// Serves requests until this process must end.
pub(crate) fn serve(mut engine: Engine, boot: &Boot) -> Result<()> {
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
        let encoded = with_exchange(|it| it.encoded()).unwrap_or_default();
        let request = Request::decode(&encoded)?;
        if let Some((ticket, upcoming)) = with_exchange(|it| it.place_in_queue()).flatten() {
            (self.visit).enter(request.head.script_filename, ticket, upcoming);
        }
        let before_script = || {
            self.opcache.sample();
            lifecycle::request_begins();
        };
        let outcome = with_info(&request, boot, |info| engine.run(info, before_script));
        os::exit_if_forked_by_script();
        let refusal = match outcome {
            Outcome::Ran => None,
            Outcome::StartupFailed => Some(500),
            Outcome::ScriptUnavailable(error) => {
                Some(refuse_script(request.head.script_real_path, error))
            }
        };
        lifecycle::end_request(refusal);
        if outcome == Outcome::StartupFailed {
            os::exit_at_once(0);
        }
        Ok(())
    }
}

/// Returns the `errno`, from which the supervisor chooses the status.
fn refuse_script(path: &[u8], error: Errno) -> u16 {
    let script = log_text(path);
    channel::log(Level::Warn, format!("Cannot open script {script}: {error}"));
    error as u16
}
