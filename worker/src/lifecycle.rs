//! The one list of the features' callbacks, stage by stage through a worker's life.
//!
//! A feature joins by adding a call to each stage that it needs. The order within a stage matters,
//! and differs between stages. A call must cost next to nothing while its feature is off.

use std::ffi::c_void;

use php_sapi::extension::{Declarations, Extension, Result};
use php_sapi::guard::{self, Ending};
use php_sapi::resident::Request;
use php_sapi::throwable::Throwable;
use php_sapi::wrap::Wrapping;
use php_sapi::{FatalError, Interruption, Runtime};
use shm_proto::channel::Positions;

use crate::channel::with_exchange;
use crate::features::coroutines::{self, RequestTree};
use crate::features::telemetry::{apm, profiler};
use crate::features::{
    connections, decorators, hooks, opcache, page_cache, realtime, recycling, shared, tasks,
};
use crate::scheduler::{self, Driver};
use crate::{api, frameworks};

/// The callbacks of the modes, which are above this layer and so are passed in.
pub(crate) trait Modes: 'static {
    const SERVE: api::Serve<()>;
    const SERVE_ONE: api::Serve<bool>;
    fn install(functions: &Wrapping);
    fn script_ended(ending: Ending);
    fn fatal_error(error: &FatalError);
}

/// The `oxphp_sapi` extension, with which the engine starts.
pub(crate) fn extension<M: Modes>() -> *mut c_void {
    process_started();
    let extension = Extension {
        name: "oxphp_sapi",
        version: shm_proto::VERSION,
        declare: declare::<M>,
        request_shutdown: engine_request_ending,
        after_request: engine_request_ended,
    };
    extension.into_module_entry()
}

/// Before the engine starts, and again in each forked worker.
pub(crate) fn process_started() {
    api::note_process_start();
}

/// Declares PHP's functions and classes.
fn declare<M: Modes>(api: &Declarations) {
    api::declare(api, M::SERVE, M::SERVE_ONE);
    frameworks::octane::watch_boot(api);
    apm::declare(api);
    coroutines::declare(api);
    decorators::declare(api);
    page_cache::declare(api);
    profiler::declare(api);
    realtime::declare(api);
    shared::declare(api);
    tasks::declare(api);
}

/// The stages that the engine reports.
pub(crate) struct Lifecycle<M>(pub(crate) M);

impl<M: Modes> Runtime for Lifecycle<M> {
    /// A later wrapper of a function runs around an earlier one.
    fn started(&self, functions: &Wrapping) {
        scheduler::install(functions, &LISTENER);
        hooks::install(functions);
        M::install(functions);
        frameworks::wordpress::install(functions);
        connections::install(functions);
        apm::install(functions);
        profiler::install(functions);
    }

    fn take_interruption(&self) -> Option<Interruption> {
        scheduler::take_interruption()
    }

    fn exception_escaped(&self, exception: Throwable) {
        apm::errors::note_escaped(exception);
    }

    fn fatal_error(&self, error: FatalError) {
        coroutines::note_fatal_error(&error);
        M::fatal_error(&error);
        shared::note_fatal_error();
        apm::errors::note_fatal(&error);
        profiler::note_fatal_error();
    }

    fn script_ended(&self, ending: Ending) {
        M::script_ended(ending);
        coroutines::end_script(ending);
        objects_ending();
    }
}

/// The stages that the scheduler reports.
static LISTENER: scheduler::Listener = scheduler::Listener {
    switching: profiler::note_switch,
    unloading: coroutines::statics::review,
    polled: |wake| shared::answer_bell(wake),
    is_upkeep_due: shared::is_tending_due,
    upkeep: || _ = shared::tend(),
    check_cancellation: tasks::cancellation::look,
    throw_cancellation: tasks::cancellation::throw,
};

/// A bootstrap enters its request loop for the first time.
pub(crate) fn serving_begins() -> Result<()> {
    coroutines::events::start()
}

pub(crate) fn before_snapshot() {
    scheduler::prepare_for_snapshot();
    shared::pin();
}

/// In every mode, before any of the request's own code.
pub(crate) fn request_begins() {
    frameworks::wordpress::begin_request();
    profiler::begin_request();
}

/// PHP's objects are about to be destructed, or to vanish in a restore.
pub(crate) fn objects_ending() {
    shared::destroy_idle_resources();
}

/// Drops the PHP values that are kept for a resident worker's request or an async task, which may
/// run destructors. In classic mode they go with the heap.
pub(crate) fn release_request(request: &mut Request, tree: &RequestTree) -> Ending {
    // First, since a save handler may use the request's context, attributes and connections.
    request.end_extensions();
    request.note(tree.release());
    let ending = request.note(guard::run(|| {
        api::release_values();
        tasks::release_scope();
    }));
    profiler::end_request();
    ending
}

/// Follows `release_request`, unless a restore does, and leaves the engine blank.
///
/// # Safety
/// The fiber must end without running more PHP code.
pub(crate) unsafe fn reset_request(
    mut request: Request,
    ending: Ending,
    keep_input: bool,
) -> Ending {
    request.note(connections::end_fiber(ending));
    // SAFETY: as the caller guarantees.
    unsafe { request.end(keep_input, connections::end_fiber) }
}

/// Follows `reset_request`, for an HTTP request.
pub(crate) fn request_was_reset() {
    coroutines::statics::review(true);
}

/// The end of a classic script, a command-line script or a bootstrap. PHP code can still run.
fn engine_request_ending() {
    objects_ending();
    coroutines::shut_down();
    frameworks::wordpress::end_script();
    profiler::end_request();
}

/// PHP's heap has been emptied, so any value that is still kept must be forgotten.
fn engine_request_ended() {
    coroutines::forget_values();
    decorators::forget_values();
    connections::forget_all();
    api::forget_values();
    api::forget_instance();
    shared::after_request();
    php_sapi::closure::forget();
    frameworks::wordpress::after_request();
    tasks::release_all();
}

/// Takes the place of `engine_request_ended` for a preset, where the restore does the rest.
pub(crate) fn preset_script_ended() {
    tasks::release_all();
}

/// In every mode, sends the request's last frame. A `refusal` replaces the script's response.
pub(crate) fn end_request(refusal: Option<u16>) {
    with_exchange(|exchange| exchange.end(refusal, hooks::release_file_locks));
}

/// What a snapshot restore must not undo. Such state belongs here, or in shared memory.
#[derive(Clone, Copy)]
pub(crate) struct Progress {
    exchange: Option<(Positions, u64)>,
    exit: recycling::Exit,
    opcache: opcache::Watch,
    membership: shared::Membership,
}

impl Progress {
    pub(crate) fn save() -> Self {
        Self {
            exchange: with_exchange(|exchange| exchange.progress()),
            exit: recycling::EXIT.get(),
            opcache: opcache::WATCH.get(),
            membership: shared::Membership::save(),
        }
    }

    pub(crate) fn put_back(self) {
        with_exchange(|exchange| self.exchange.map(|progress| exchange.resume_at(progress)));
        recycling::EXIT.set(self.exit);
        opcache::WATCH.set(self.opcache);
        self.membership.put_back();
    }
}

/// On each round of a resident worker's loop.
pub(crate) fn between_requests(driver: &Driver) {
    if coroutines::has_leftovers() {
        driver.outside_requests(coroutines::release_leftovers);
    }
}

/// The request loop has returned for good.
pub(crate) fn serving_ended() -> Result<()> {
    coroutines::events::stop()
}
