//! Worker mode: the application boots once, and its handler then runs for each request.

mod debugging;
mod health;
pub(crate) mod octane;
mod request;
mod serving;

use std::os::unix::ffi::OsStrExt;

use php_sapi::wrap::Wrapping;
use php_sapi::{Engine, FatalError, Outcome, RequestInfo};
use shm_proto::control::{Boot, Resident};
use shm_proto::notice::{Level, RecycleReason, log_text};

use crate::host::{self, with_exchange};
use crate::{snapshot, tasks};
pub(crate) use health::{account_for, announce_exit, exit_reason, schedule_exit};
pub(crate) use serving::{Progress, sample_opcache, serve, serve_one, serve_tasks};

thread_local! {
    static BOOTSTRAP_ERROR: std::cell::Cell<Option<String>> = const { std::cell::Cell::new(None) };
}

/// `None` unless this process is a resident worker or an async process. A preset's requests are
/// classic ones.
pub(crate) fn settings() -> Option<&'static Resident> {
    let worker = host::boot()?.resident.as_ref();
    tasks::process_settings().or(worker.filter(|_| snapshot::preset().is_none()))
}

/// The server's mode, whatever this process does.
pub(crate) fn is_worker_mode() -> bool {
    host::boot().is_some_and(|boot| boot.resident.is_some())
}

pub(crate) fn is_enabled() -> bool {
    settings().is_some()
}

pub(crate) fn install(functions: &Wrapping) {
    let has_tasks = host::boot().is_some_and(|boot| boot.tasks.is_some());
    if is_enabled() || has_tasks {
        php_sapi::state::watch(functions);
    }
    if is_worker_mode() || has_tasks {
        serving::watch_opcache_reset(functions);
    }
    // In snapshot mode, all garbage is the running request's own.
    if settings().is_some_and(|settings| settings.snapshot.is_none()) {
        php_sapi::memory::divert_collections(crate::scheduler::divert_collection);
    }
}

/// Counts against this process when the running request ends.
pub(crate) fn note_failure(cause: String) {
    with_exchange(|exchange| {
        (exchange.running.as_mut()).map(|request| _ = request.failure.get_or_insert(cause))
    });
}

pub(crate) fn note_fatal_error(error: &FatalError) {
    let [message, file] = [error.message, error.file].map(log_text);
    let cause = format!("{message} in {file} on line {}", error.line);
    if !serving::has_begun() {
        BOOTSTRAP_ERROR.set(Some(cause));
    } else if error.failure {
        note_failure(cause);
    }
}

/// The bootstrap as a request that has no input.
pub(crate) fn script_info<'a>(boot: &'a Boot, settings: &'a Resident) -> RequestInfo<'a> {
    RequestInfo {
        method: b"GET",
        script_name: settings.script_name.as_bytes(),
        script_filename: settings.script_filename.as_bytes(),
        script_real_path: settings.script_real_path.as_bytes(),
        document_root: boot.document_root.as_bytes(),
        ..RequestInfo::default()
    }
}

/// Runs the entry file, which serves requests until this process must end.
pub(crate) fn run_bootstrap(mut engine: Engine, boot: &Boot, settings: &Resident) {
    php_sapi::state::start_watching();
    debugging::is_possible();
    let info = script_info(boot, settings);
    let (code, file) = match tasks::is_async_process() {
        true => (Some(tasks::bootstrap_code(settings)), info.script_real_path),
        false => (None, info.script_filename),
    };
    if snapshot::is_enabled() {
        snapshot::before_bootstrap();
    }
    crate::directory::enter(info.script_filename);
    let outcome = engine.run_code(&info, crate::opcache::follow_clock, code.as_deref());
    host::exit_if_forked_by_script();
    if serving::has_begun() {
        // A script that loops by itself leaves the loop to be replaced.
        if with_exchange(|exchange| exchange.channel().is_retired()) == Some(false) {
            health::request_exit(RecycleReason::Scheduled);
            health::announce_exit();
        }
        with_exchange(|exchange| exchange.end(None));
        return;
    }
    let cause = match (outcome, BOOTSTRAP_ERROR.take()) {
        (Outcome::ScriptUnavailable(error), _) => format!("cannot be opened: {error}"),
        (_, Some(error)) => format!("failed: {error}"),
        _ if tasks::is_async_process() => "called exit()".into(),
        _ => "ended without calling oxphp_worker()".into(),
    };
    let file = log_text(file);
    host::log(Level::Error, format!("The bootstrap {file} {cause}"));
}
