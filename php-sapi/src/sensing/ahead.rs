//! The engine's request in which a script is sensed.

use std::cell::Cell;

use super::{Sensor, Subject, observe, read_code};
use crate::request::CURRENT;
use crate::{Engine, Outcome, RequestInfo, ffi, table};

impl Engine {
    /// Runs the script ahead of its request, as [`super`] describes. `script` has no
    /// input. It returns only if the script has been abandoned, or `before_script` has said no.
    ///
    /// The caller's stack begins at `stack.end`.
    pub fn run_ahead(
        &mut self,
        script: &RequestInfo,
        sensor: &'static dyn Sensor,
        stack: std::ops::Range<usize>,
        before_script: impl FnOnce() -> bool,
    ) -> Outcome {
        crate::user_ini::forget();
        let is_sensed = &Cell::new(false);
        let start = || {
            let note_scripts = || {
                // SAFETY: this is the engine's thread, and nothing changes a setting meanwhile.
                let [first, last] = ["auto_prepend_file", "auto_append_file"]
                    .map(|name| unsafe { table::setting(name) });
                let files = [first, script.script_real_path, last].into_iter();
                (files.filter(|file| !file.is_empty())).try_for_each(read_code)
            };
            is_sensed
                .set(before_script() && super::start(sensor).and_then(|()| note_scripts()).is_ok());
        };
        // SAFETY: `&mut self` proves that this is the engine's thread. The closure is called inside
        // a request, with a C string, and owns nothing meanwhile.
        let outcome = unsafe {
            let own_stack = ffi::ox_swap_stack(ffi::ox_stack_of(stack.end as *mut _, stack.len()));
            let outcome = self.run_with(script, start, |path| {
                let returned = is_sensed.get() && ffi::ox_execute(path);
                let ending = match CURRENT.get().open_error {
                    Some(_) => Subject::Failure,
                    None => Subject::Nothing,
                };
                observe(ending, "the end of the script").is_ok() && returned
            });
            ffi::ox_swap_stack(own_stack);
            outcome
        };
        super::forget();
        outcome
    }
}
