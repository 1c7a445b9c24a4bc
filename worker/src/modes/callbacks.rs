//! The modes' part in the life cycle.

use php_sapi::FatalError;

use php_sapi::guard::{self, Ending};
use php_sapi::wrap::Wrapping;

use super::{resident, snapshot, tasks};
use crate::lifecycle::Modes;
use crate::{api, config};

pub(crate) struct AllModes;

impl Modes for AllModes {
    const SERVE: api::Serve<()> = resident::serve;
    const SERVE_ONE: api::Serve<bool> = resident::serve_one;

    fn install(functions: &Wrapping) {
        resident::install(functions);
        snapshot::install(functions);
    }

    fn script_ended(ending: Ending) {
        if ending == Ending::Returned && config::is_async_process() {
            guard::run(|| _ = resident::serve_with(tasks::run));
        }
    }

    fn fatal_error(error: &FatalError) {
        resident::note_fatal_error(error);
    }
}
