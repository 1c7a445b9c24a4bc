//! The profiler: records each function call of a chosen request in that request's tree of spans.
//!
//! The engine's observer exists only with the profiler on. Functions have its handlers while a run
//! is under way, and these act while that run's request runs, which `Exchange::switch_to` sees to.

mod attributes;
mod calls;
mod functions;

use php_sapi::extension::Declarations;
use php_sapi::intercept::observer::{self, Observer};
use php_sapi::wrap::Wrapping;
use shm_proto::control::Profiler;
use shm_proto::spans::PROFILED;

use crate::channel::with_exchange;
use crate::features::telemetry::spans::{self, Tree};
use crate::{config, scheduler};
use calls::Run;

/// `None` while the profiler is off, as it is on the command line.
fn settings() -> Option<&'static Profiler> {
    config::boot()?.profiler.as_ref()
}

/// `None` unless the running request is profiled. `action` must not call into the engine.
fn with_run<T>(action: impl FnOnce(&mut Run, &mut Tree) -> T) -> Option<T> {
    let lend = |tree: &mut Tree| {
        let mut run = tree.run.take()?;
        let result = run.downcast_mut().map(|run| action(run, tree));
        tree.run = Some(run);
        result
    };
    observer::is_observing().then(|| spans::if_begun(lend))??
}

/// Keeps a run that is under way. An async task is no request, and gets none.
fn start() {
    let Some(settings) = settings().filter(|_| !config::is_async_process()) else {
        return;
    };
    spans::with(|tree| {
        if tree.run.is_none() {
            tree.run = Some(Box::new(Run::new(settings)));
            tree.wanted = true;
            tree.counts().profiled = true;
            tree.begin_measuring();
            observer::observe(true);
        }
    });
}

/// Call it in the request's own fiber, before any of its code.
pub(crate) fn begin_request() {
    let recording = || with_exchange(|exchange| exchange.request().head.recording);
    if settings().is_some() && recording().is_some_and(|flags| flags & PROFILED != 0) {
        start();
    }
}

/// Call it when the request's code has run, and its heap is still there.
pub(crate) fn end_request() {
    with_run(|_, tree| tree.end_measuring_root());
}

/// Call it before and after another fiber runs.
pub(crate) fn note_switch() {
    with_run(|_, tree| tree.charge_cpu());
}

pub(crate) fn begin_coroutine(starter: scheduler::FiberId) {
    with_run(|run, _| run.begin_coroutine(starter));
}

pub(crate) fn end_coroutine() {
    with_run(|run, _| run.end_coroutine());
}

/// After a time limit the calls unwind in good order, but they have been cut short all the same.
pub(crate) fn note_fatal_error() {
    with_run(Run::abandon_calls);
}

pub(crate) fn declare(api: &Declarations) {
    functions::declare(api);
    attributes::declare(api);
    if settings().is_some() {
        let observer = Observer {
            shows_builtin: |name| {
                let is_own = [&b"oxphp:"[..], br"OxPHP\Profile\"].map(|it| name.starts_with(it));
                settings().is_some_and(|it| it.records_builtins) && !is_own.contains(&true)
            },
            begin: calls::begin,
            end: |frame, is_cut_short| _ = with_run(|run, tree| run.end(tree, frame, is_cut_short)),
        };
        observer.install(api);
    }
}

/// A script's own fiber is recorded as a generator is: its calls end when it suspends, and begin
/// again under whoever resumes it.
pub(crate) fn install(functions: &Wrapping) {
    if settings().is_some() {
        functions.wrap_when("fiber::suspend", observer::is_observing, |call| {
            let suspended = with_run(Run::suspend_fiber);
            call.proceed()?;
            suspended.and_then(|calls| with_run(|run, tree| run.resume_fiber(tree, calls)));
            Ok(())
        });
    }
}
