//! How mysqli reports errors. `mysqli_driver::$report_mode` changes it too, so it is compared with
//! the baseline rather than watched.

use std::cell::Cell;

use super::Part;
use crate::ffi;

thread_local! {
    static BASELINE: Cell<ffi::zend_long> = const { Cell::new(0) };
    static GLOBALS: Option<*mut ffi::zend_mysqli_globals> = crate::compat::MYSQLI.find();
}

fn mode() -> Option<&'static Cell<ffi::zend_long>> {
    let globals = GLOBALS.with(|globals| *globals)?;
    // SAFETY: the globals live for ever, and `find` has checked that this is their thread.
    Some(unsafe { &*(&raw mut (*globals).report_mode).cast() })
}

/// The request's mode, unless that is the baseline.
#[derive(Default)]
pub(super) struct MysqliReport(Option<ffi::zend_long>);

impl Part for MysqliReport {
    unsafe fn commit() {
        BASELINE.set(mode().map_or(0, Cell::get));
    }

    unsafe fn take(&mut self) {
        let baseline = BASELINE.get();
        self.0 = (mode().map(|mode| mode.replace(baseline))).filter(|&own| own != baseline);
    }

    unsafe fn put(&mut self) {
        if let (Some(own), Some(mode)) = (self.0, mode()) {
            mode.set(own);
        }
    }

    unsafe fn reset() {
        mode().inspect(|mode| mode.set(BASELINE.get()));
    }
}
