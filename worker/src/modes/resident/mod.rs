//! Worker mode: the application boots once, and its handler then runs for each request.

mod debugging;
mod health;

mod request;
mod serving;

use php_sapi::wrap::Wrapping;
use php_sapi::{Engine, FatalError, Outcome};
use shm_proto::control::{Boot, Resident};
use shm_proto::notice::{Level, RecycleReason, log_text};

use crate::channel::{self, with_exchange};
use crate::features::{opcache, recycling, tasks};
use crate::modes::snapshot;
use crate::os::{self, directory};
use crate::{config, lifecycle, scheduler};
pub(super) use health::account_for;
pub(super) use serving::{serve, serve_one, serve_with};

thread_local! {
    static BOOTSTRAP_ERROR: std::cell::Cell<Option<String>> = const { std::cell::Cell::new(None) };
}

pub(crate) fn install(functions: &Wrapping) {
    let has_async_pool = config::boot().is_some_and(|boot| boot.tasks.is_some());
    if config::is_resident() || has_async_pool {
        php_sapi::state::watch(functions);
    }
    if config::is_worker_mode() || has_async_pool {
        serving::watch_opcache_reset(functions);
    }
    // In snapshot mode, all garbage is the running request's own.
    if config::resident().is_some_and(|settings| settings.snapshot.is_none()) {
        php_sapi::memory::divert_collections(scheduler::divert_collection);
    }
}

pub(crate) fn note_fatal_error(error: &FatalError) {
    let [message, file] = [error.message, error.file].map(log_text);
    let cause = format!("{message} in {file} on line {}", error.line);
    if !serving::has_begun() {
        BOOTSTRAP_ERROR.set(Some(cause));
    } else if error.failure {
        channel::note_failure(cause);
    }
}

/// Runs the entry file, which serves requests until this process must end.
pub(crate) fn run_bootstrap(mut engine: Engine, boot: &Boot, settings: &Resident) {
    php_sapi::state::start_watching();
    debugging::is_possible();
    let info = channel::bootstrap_info(boot, settings);
    let (code, file) = match config::is_async_process() {
        true => (Some(tasks::bootstrap_code(settings)), info.script_real_path),
        false => (None, info.script_filename),
    };
    if config::is_snapshot() {
        snapshot::before_bootstrap();
    }
    directory::enter(info.script_filename);
    let outcome = engine.run_code(&info, opcache::follow_clock, code.as_deref());
    os::exit_if_forked_by_script();
    if serving::has_begun() {
        // A script that loops by itself leaves the loop to be replaced.
        if with_exchange(|exchange| exchange.channel().is_retired()) == Some(false) {
            recycling::request_exit(RecycleReason::Scheduled);
            recycling::announce_exit();
        }
        lifecycle::end_request(None);
        return;
    }
    let cause = match (outcome, BOOTSTRAP_ERROR.take()) {
        (Outcome::ScriptUnavailable(error), _) => format!("cannot be opened: {error}"),
        (_, Some(error)) => format!("failed: {error}"),
        _ if config::is_async_process() => "called exit()".into(),
        _ => "ended without calling oxphp_worker()".into(),
    };
    let file = log_text(file);
    channel::log(Level::Error, format!("The bootstrap {file} {cause}"));
}
