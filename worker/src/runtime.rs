//! Tells each feature what happens to a script, in a server and on the command line alike.

use php_sapi::guard::Ending;
use php_sapi::throwable::Throwable;
use php_sapi::wrap::Wrapping;
use php_sapi::{FatalError, Interruption, Runtime};

use crate::{coroutine, resident, scheduler};

pub(crate) struct Features;

impl Runtime for Features {
    fn started(&self, functions: &Wrapping) {
        scheduler::install(functions);
        crate::hooks::install(functions);
        resident::install(functions);
        crate::snapshot::install(functions);
        crate::claims::install(functions);
        crate::apm::install(functions);
        crate::profiler::install(functions);
    }

    fn script_ended(&self, ending: Ending) {
        if ending == Ending::Returned && crate::tasks::is_async_process() {
            php_sapi::guard::run(|| _ = resident::serve_tasks());
        }
        coroutine::end_script(ending);
        crate::shared::destroy_idle_resources();
    }

    fn fatal_error(&self, error: FatalError) {
        coroutine::note_fatal_error(&error);
        resident::note_fatal_error(&error);
        crate::shared::note_fatal_error();
        crate::apm::errors::note_fatal(&error);
        crate::profiler::note_fatal_error();
    }

    fn exception_escaped(&self, exception: Throwable) {
        crate::apm::errors::note_escaped(exception);
    }

    fn take_interruption(&self) -> Option<Interruption> {
        scheduler::take_interruption()
    }
}
